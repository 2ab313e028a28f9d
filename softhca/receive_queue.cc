#include "softhca/receive_queue.h"

#include "softhca/shared_mutex.h"

namespace softhca {
namespace {

uint32_t granted_sge(uint32_t wanted, const Model& model) {
  require(wanted <= model.max_sge);
  return std::max(wanted, 1U);
}

}  // namespace

ReceiveQueue::ReceiveQueue(Pd& pd, uint32_t depth, uint32_t max_sge, bool has_many_senders)
    : depth_(granted_depth(depth, pd.model().max_wr)),
      max_sge_(granted_sge(max_sge, pd.model())),
      empty_entry_is_huge_(pd.model().empty_receive_entry_is_huge),
      block_(pd.node().arena(), ReceiveRing::bytes_for(std::bit_ceil(depth_), max_sge_)),
      ring_(block_.as<ReceiveRing>()) {
  ring_.mask = std::bit_ceil(depth_) - 1;
  ring_.stride = ReceiveRing::stride_for(max_sge_);
  ring_.pd = pd.handle;
  ring_.has_many_senders = has_many_senders;
  init_shared_mutex(ring_.turn);
}

bool ReceiveQueue::add_record() {
  if (records_.size() == kMaxQueueDepth) return false;
  if (as_verb([this] {
        records_.push_back({0, {static_cast<uint32_t>(records_.size())}, kNone});
      }) != 0)
    return false;
  first_free_ = records_.size() - 1;
  return true;
}

inline int ReceiveQueue::append(const ibv_recv_wr& request) {
  const uint32_t count = request.num_sge;
  if (count > max_sge_) [[unlikely]]
    return EINVAL;
  if (first_free_ == kNone) [[unlikely]] {
    if (outstanding_ == depth_ || !add_record()) return ENOMEM;
  }
  Record& record = records_[first_free_];
  first_free_ = record.next_free;
  record.wr_id = request.wr_id;

  ReceiveEntry& entry = ring_.entry(posted_);
  for (uint32_t i = 0; i < count; ++i) {
    ibv_sge buffer = request.sg_list[i];
    if (buffer.length == 0 && empty_entry_is_huge_) [[unlikely]]
      buffer.length = 1U << 31;
    entry.buffers()[i] = buffer;
  }
  entry.ticket_and_count = count << Ticket::kBits | record.ticket.value;
  ++outstanding_;
  entry.sequence.store(++posted_, std::memory_order_release);
  // A queue that is kept deep is being refilled in bursts, so look further ahead.
  prefetch_for_write(&ring_.entry(posted_ + (outstanding_ > 64 ? 8 : 0)));

  return 0;
}

int ReceiveQueue::post(ibv_recv_wr* request, ibv_recv_wr** bad_request) {
  const base::BiasedLock::Guard guard(lock_);
  for (; request != nullptr; request = request->next) {
    if (const int error = append(*request)) [[unlikely]] {
      *bad_request = request;
      return error;
    }
  }
  return 0;
}

}  // namespace softhca
