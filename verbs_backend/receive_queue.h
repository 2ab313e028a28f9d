// Receive queues: a queue pair's own, and the shared kind.
//
// Verbs has no unsignalled receive, so those complete like any other and are then hidden.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <set>

#include "base/biased_lock.h"
#include "verbs_backend/device.h"
#include "verbs_backend/work_queue.h"

namespace verbs_backend {

class CompletionQueue;
class QueuePair;

// What the two kinds have in common.
class BasicReceiveQueue : public WorkQueue {
 protected:
  BasicReceiveQueue(const Shape& shape, Helper& helper, Task& task, bool takes_datagrams)
      : WorkQueue(shape, helper, task, takes_datagrams), takes_datagrams_(takes_datagrams) {}
  ~BasicReceiveQueue() = default;

  // Call it just before the request is recorded.
  void keep_list(ScatterList list);
  Posted post_copy(const Summary& summary, ScatterList list);
  virtual int post_to_device(ibv_recv_wr& wr) = 0;

 private:
  int submit(Deferred& deferred, std::uint64_t wr_id) final;
  void make_empty(Deferred& deferred) final { deferred.receive.num_sge = 0; }

  const bool takes_datagrams_;
};

class ReceiveQueue final : public BasicReceiveQueue {
 public:
  ReceiveQueue(QueuePair& owner, CompletionQueue& cq, const Shape& shape);

  Posted post(std::uint64_t id, ScatterList list, bool signalled);

  // The usual case of `post`, in line, if `has_fast_room` on a connected queue pair.
  Posted post_directly(std::uint64_t id, ScatterList list, bool signalled) {
    return submit_new({id, kReceive, flags(signalled), list.size()}, list);
  }

  void reap() override;

  // Whether the last `reap` found unsignalled receives. This needs no lock.
  bool is_due() const { return due_.load(std::memory_order_relaxed); }

 private:
  static std::uint32_t flags(bool signalled) { return signalled ? IBV_SEND_SIGNALED : 0; }

  Posted submit_new(const Summary& summary, ScatterList list) {
    ibv_recv_wr wr;
    wr.wr_id = record_submitted(summary).wr_id();
    wr.next = nullptr;
    wr.sg_list = const_cast<ibv_sge*>(list.data());
    wr.num_sge = static_cast<int>(list.size());
    if (const int refusal = post_to_device(wr); refusal != 0) [[unlikely]]
      return retract(wr.wr_id, refusal);
    return Posted::kYes;
  }
  int post_to_device(ibv_recv_wr& wr) override {
    ibv_recv_wr* refused;
    return ibv_post_recv(qp_, &wr, &refused);
  }
  bool allows_fast_path() const override;
  void on_submitted(std::uint32_t count) override;
  void on_error_completion() override;
  void on_late_refusal() override;

  ibv_qp* const qp_;
  const std::uint32_t operation_;
  std::atomic<bool> due_ = false;
  QueuePair& owner_;
  CompletionQueue& cq_;
};

// Its lock is taken after any CQ's. `post` and `make_room` need it; the other methods take it.
class SharedReceiveQueue final : private Task, public BasicReceiveQueue {
 public:
  // `tag` names the queue in asynchronous events. Throws Failure.
  static std::unique_ptr<SharedReceiveQueue> create(Device& device, ibv_pd* pd,
                                                    base::BiasedLock& lock, std::uint32_t depth,
                                                    std::uint32_t entries, std::uint64_t tag);
  ~SharedReceiveQueue();

  Posted post(std::uint64_t id, ScatterList list) {
    return post_copy({id, kReceive, IBV_SEND_SIGNALED, list.size()}, list);
  }

  // Asks for one event when fewer than `limit` receives are left. 0 takes the request back.
  void set_limit(std::uint32_t limit);
  std::uint32_t limit();

  ibv_srq* verbs() const { return srq_.get(); }
  std::uint32_t device_depth() const { return device_depth_; }

  // Called for each queue pair that takes its receives from here.
  void attach(CompletionQueue& cq, const ibv_qp& qp);
  void detach(CompletionQueue& cq, std::uint32_t qp_number);

  bool complete(Request& request, const ibv_wc& completion) override;
  void release(Request& request) override;
  void reap() override {}  // Every slot is freed by a poll of the program's.

 private:
  SharedReceiveQueue(Device& device, Owned<ibv_srq> srq, base::BiasedLock& lock, const Shape& shape,
                     std::uint64_t tag);

  Progress advance() override;
  int post_to_device(ibv_recv_wr& wr) override;
  void on_submitted(std::uint32_t) override {}
  void on_error_completion() override {}
  void on_late_refusal() override {}

  Device& device_;
  const Owned<ibv_srq> srq_;
  base::BiasedLock& lock_;

  const std::uint32_t device_depth_;
  const std::uint64_t tag_;
  std::uint32_t software_limit_ = 0;  // The device cannot count what waits in software.
  std::set<std::uint32_t> datagram_qps_;
  std::map<CompletionQueue*, std::uint32_t> cqs_;  // Guarded by `Helper::pause`.
};

}  // namespace verbs_backend
