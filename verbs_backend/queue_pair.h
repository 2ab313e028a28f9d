// A queue pair with queues of any depth, and the state changes that some devices lack.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

#include "verbs_backend/completion_queue.h"
#include "verbs_backend/device.h"
#include "verbs_backend/receive_queue.h"
#include "verbs_backend/send_queue.h"

namespace verbs_backend {

// `sends()` is guarded by the send CQ's lock and `receives()` by the receive CQ's. The methods
// that change or query the state take those locks themselves; call one of them at a time.
class QueuePair final : public Task {
 public:
  struct Options {
    ibv_qp_type type;
    ibv_pd* pd;
    CompletionQueue* send_cq;
    CompletionQueue* receive_cq;
    SharedReceiveQueue* shared_receives = nullptr;
    // The depths are always granted. The device may grant shorter lists and less inline data.
    ibv_qp_cap capacity{};
    bool managed_sends = false;  // See cross_channel.h.
    std::uint64_t tag = 0;       // Names the queue pair in asynchronous events.
  };

  // Throws Failure.
  QueuePair(Device& device, const Options& options);
  ~QueuePair();

  SendQueue& sends() { return sends_; }
  ReceiveQueue& receives() { return receives_; }
  CompletionQueue& send_cq() const { return send_cq_; }
  CompletionQueue& receive_cq() const { return receive_cq_; }
  ibv_qp* verbs() const { return created_.qp.get(); }
  std::uint32_t number() const { return number_; }
  const ibv_qp_cap& capacity() const { return created_.capacity; }

  struct Status {
    ibv_qp_state state;
    bool draining;
    ibv_mig_state migration;
  };
  Status status();

  // As ibv_modify_qp, and throws Failure. Beyond that: `mask` has IBV_QP_STATE; an address may be
  // a LID alone; RESET may go to ERR; any device goes to SQD; and SQD to RTS takes the attributes
  // of SQD to SQD.
  void modify(ibv_qp_attr attr, int mask);

  // The Q_Key that the device really has, which a send's key stands for if its top bit is set.
  std::uint32_t resolve_qkey(std::uint32_t qkey) const {
    return (qkey & kControlledQkey) != 0 ? qkey_.load(std::memory_order_relaxed) : qkey;
  }

  // For the work queues, which hold one of the two locks.
  bool has_failed() const { return failed_; }
  bool receives_are_due() const { return receives_.is_due(); }
  void notice_error();
  void flush();

 private:
  static constexpr std::uint32_t kControlledQkey = 0x8000'0000;

  // Room in the CQs, and the device's queue pair.
  struct Created {
    Created(Device& device, const Options& options);
    void attempt(Device& device, const Options& options, const ibv_qp_cap& cap);

    std::optional<CompletionQueue::Claim> send_claim;
    std::optional<CompletionQueue::Claim> receive_claim;
    Owned<ibv_qp> qp;
    ibv_qp_cap capacity;
    WorkQueue::Shape send_shape;
    WorkQueue::Shape receive_shape;
  };

  class BothLocks;

  void apply(ibv_qp_attr attr, int mask);
  int set_device_state(ibv_qp_state state);
  void note_data_order() const;
  int query_device(ibv_qp_attr& attr) const;
  void reset();
  void fail();
  void drain(bool notify);
  void resume(ibv_qp_attr attr, int mask);
  void change_path(ibv_qp_attr attr, int mask);
  void finish_send_flush();
  void return_shared_receives();
  void forget_requests();
  void release_retained();
  void mark_failed();
  Progress watch_drain();
  Progress advance() override;

  Device& device_;
  CompletionQueue& send_cq_;
  CompletionQueue& receive_cq_;
  SharedReceiveQueue* const shared_receives_;
  Created created_;
  const std::uint32_t number_;
  SendQueue sends_;
  ReceiveQueue receives_;
  std::atomic<bool> failed_ = false;
  std::atomic<std::uint32_t> qkey_ = 0;
  ibv_qp_state requested_state_ = IBV_QPS_RESET;

  // While the queue pair drains in SQD. Guarded by the send CQ's lock.
  struct Drain {
    bool notify;
    std::chrono::steady_clock::time_point start;
  };

  std::optional<Drain> drain_;
  std::uint32_t steps_held_ = 0;
};

}  // namespace verbs_backend
