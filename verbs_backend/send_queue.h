// A queue pair's send queue.
//
// A device frees its slots only when a later completion is polled, so every few sends one is made
// a checkpoint: it is signalled whatever the program said, and its completion is hidden.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>

#include "verbs_backend/work_queue.h"

namespace verbs_backend {

class CompletionQueue;
class QueuePair;

class SendQueue final : public WorkQueue {
 public:
  // A managed queue holds each request until `enable` releases it.
  SendQueue(QueuePair& owner, CompletionQueue& cq, const Shape& shape, bool managed);

  // Posts one request of `length` bytes, and overwrites `wr`. Its gather list has no empty entry,
  // and at most one entry if it is inline. IBV_WR_BIND_MW stands for a type 1 bind, after which
  // the window has the key that follows `wr.bind_mw.rkey`. What the request refers to is kept
  // alive through `keep_alive` while it waits.
  Posted post(ibv_send_wr& wr, std::uint64_t length,
              const std::shared_ptr<Retained>& keep_alive = nullptr);

  // The usual case of `post`, in line, for a request that moves data on a connected queue pair.
  bool can_post_directly() const { return has_fast_room() && until_checkpoint_ != 1; }
  Posted post_directly(ibv_send_wr& wr, std::uint64_t length) {
    --until_checkpoint_;
    wr.wr_id = record_submitted(summarize(wr, length)).wr_id();
    return submit_recorded(wr);
  }

  // Lets `count` more requests of a managed queue go, posted yet or not.
  void enable(std::uint32_t count);

  // While the queue is held, new requests wait.
  void hold(bool held);
  bool holds_requests() const { return has_waiting() && allowance() == 0; }
  bool awaits_signalled_request() const;
  bool has_submitted() const { return !submitted().empty(); }

  void reap() override;

 private:
  Posted submit_recorded(ibv_send_wr& wr) {
    ibv_send_wr* refused;
    if (const int refusal = ibv_post_send(qp_, &wr, &refused); refusal != 0) [[unlikely]] {
      ++until_checkpoint_;
      return retract(wr.wr_id, refusal);
    }
    return Posted::kYes;
  }
  static Summary summarize(const ibv_send_wr& wr, std::uint64_t length) {
    return {wr.wr_id, wr.opcode, wr.send_flags, length};
  }
  Posted post_checkpoint(ibv_send_wr& wr, std::uint64_t length);
  Posted post_copy(const ibv_send_wr& wr, std::uint64_t length,
                   const std::shared_ptr<Retained>& keep_alive);

  int submit(Deferred& deferred, std::uint64_t wr_id) override;
  void make_empty(Deferred& deferred) override;
  std::uint32_t allowance() const override;
  bool allows_fast_path() const override { return !held_ && !managed_; }
  void on_submitted(std::uint32_t count) override;
  void on_error_completion() override;
  void on_late_refusal() override;

  ibv_qp* const qp_;
  std::uint32_t until_checkpoint_;
  const std::uint32_t checkpoint_interval_;
  const bool managed_;
  bool held_ = false;
  std::uint64_t enabled_ = 0;
  QueuePair& owner_;
  CompletionQueue& cq_;
};

}  // namespace verbs_backend
