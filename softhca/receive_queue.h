// The owner's side of a QP's receive queue or of an SRQ.
#pragma once

#include <vector>

#include "base/biased_lock.h"
#include "softhca/completion_ring.h"
#include "softhca/context.h"
#include "softhca/receive_ring.h"

namespace softhca {

class ReceiveQueue {
 public:
  ReceiveQueue(Pd& pd, uint32_t depth, uint32_t max_sge, bool has_many_senders);

  uint32_t depth() const { return depth_; }
  uint32_t max_sge() const { return max_sge_; }
  ReceiveRing& ring() const { return ring_; }
  Arena::Block& block() { return block_; }

  int post(ibv_recv_wr* request, ibv_recv_wr** bad_request);

  // Frees a request's place and gives its id. False if the completion is not for that request.
  bool retire(Ticket ticket, uint64_t& wr_id) {
    const base::BiasedLock::Guard guard(lock_);
    const uint32_t index = ticket.record();
    if (index >= records_.size() || records_[index].ticket != ticket) [[unlikely]]
      return false;
    wr_id = release(index);
    return true;
  }

  // A stopped sender has been left behind, and may yet write to the ring and complete a request.
  void allow_for_straggler() {
    const base::BiasedLock::Guard guard(lock_);
    block_.abandon();
    oldest_may_complete_late_ = true;
  }

  // Takes back all requests, oldest first. Senders must be shut out and their completions settled.
  template <typename Report>
  void flush(Report report) {
    const base::BiasedLock::Guard guard(lock_);
    ring_.flushed = posted_;
    if (std::exchange(oldest_may_complete_late_, false) && outstanding_ != 0) {
      Record& never_reused = records_[oldest_record()];
      never_reused.ticket = {kNone};
      --outstanding_;
      report(never_reused.wr_id);
    }
    while (outstanding_ != 0) report(release(oldest_record()));
  }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  // Reused newest first, so that there are only as many as have been outstanding at once.
  struct Record {
    uint64_t wr_id;

    Ticket ticket;  // Of its present use, or of its next while it is free.
    uint32_t next_free;
  };

  int append(const ibv_recv_wr& request);
  bool add_record();
  uint32_t oldest_record() const { return ring_.entry(posted_ - outstanding_).ticket().record(); }
  uint64_t release(uint32_t index) {
    Record& record = records_[index];
    record.ticket = record.ticket.reissued();
    record.next_free = std::exchange(first_free_, index);
    --outstanding_;
    return record.wr_id;
  }

  const uint32_t depth_;
  const uint32_t max_sge_;
  const bool empty_entry_is_huge_;
  Arena::Block block_;
  ReceiveRing& ring_;

  base::BiasedLock lock_;
  uint64_t posted_ = 0;
  uint32_t outstanding_ = 0;
  uint32_t first_free_ = kNone;
  bool oldest_may_complete_late_ = false;
  std::vector<Record> records_;
};

// What a queue that asks for `wanted` requests gets.
inline uint32_t granted_depth(uint32_t wanted, uint32_t limit) {
  require(wanted <= limit);
  return std::min(std::bit_ceil(wanted), limit);
}

}  // namespace softhca
