#include "verbs_backend/send_queue.h"

#include <algorithm>
#include <cstring>

#include "verbs_backend/completion_queue.h"
#include "verbs_backend/queue_pair.h"

namespace verbs_backend {
namespace {

// Long enough to spread the cost of a hidden completion, and short enough for the reaping that
// follows it to be over before the peer's reply arrives.
constexpr std::uint32_t kCheckpointInterval = 16;

// A queue is never so full of unsignalled requests that no completion is on its way.
std::uint32_t checkpoint_interval(const WorkQueue::Shape& shape) {
  return std::clamp(std::min(shape.depth, shape.device_depth) / 2, 1U, kCheckpointInterval);
}

bool is_empty_read(const ibv_send_wr& wr) {
  return wr.opcode == IBV_WR_RDMA_READ && wr.num_sge == 0;
}

}  // namespace

SendQueue::SendQueue(QueuePair& owner, CompletionQueue& cq, const Shape& shape, bool managed)
    : WorkQueue(shape, cq.device().helper(), owner),
      qp_(owner.verbs()),
      until_checkpoint_(checkpoint_interval(shape)),
      checkpoint_interval_(until_checkpoint_),
      managed_(managed),
      owner_(owner),
      cq_(cq) {}

Posted SendQueue::post(ibv_send_wr& wr, std::uint64_t length,
                       const std::shared_ptr<Retained>& keep_alive) {
  const bool is_special = wr.opcode == IBV_WR_BIND_MW || is_empty_read(wr);
  if (is_special || !has_fast_room()) return post_copy(wr, length, keep_alive);
  return can_post_directly() ? post_directly(wr, length) : post_checkpoint(wr, length);
}

Posted SendQueue::post_checkpoint(ibv_send_wr& wr, std::uint64_t length) {
  --until_checkpoint_;
  wr.wr_id = record_submitted(summarize(wr, length)).wr_id();
  const bool hidden = (wr.send_flags & IBV_SEND_SIGNALED) == 0;
  wr.send_flags |= IBV_SEND_SIGNALED;
  if (const Posted posted = submit_recorded(wr); posted != Posted::kYes) return posted;
  until_checkpoint_ = checkpoint_interval_;
  if (hidden) reap();
  return owner_.receives_are_due() ? Posted::kYesAndReceivesAreDue : Posted::kYes;
}

Posted SendQueue::post_copy(const ibv_send_wr& wr, std::uint64_t length,
                            const std::shared_ptr<Retained>& keep_alive) {
  if (const Posted room = make_room(1); room != Posted::kYes) return room;

  Deferred& copy = take_deferred();
  copy.keep_alive = keep_alive;
  copy.send = wr;
  copy.send.sg_list = copy.list();
  std::copy_n(wr.sg_list, wr.num_sge, copy.list());
  if ((wr.send_flags & IBV_SEND_INLINE) != 0 && wr.num_sge != 0) {
    void* const data = copy.list() + 1;
    std::memcpy(data, reinterpret_cast<const void*>(wr.sg_list->addr), length);
    copy.list()->addr = reinterpret_cast<std::uintptr_t>(data);
  }

  const bool is_checkpoint = until_checkpoint_ == 1;
  if (is_checkpoint) copy.send.send_flags |= IBV_SEND_SIGNALED;
  const Posted posted = admit(summarize(wr, length), copy);
  if (posted == Posted::kYes) {
    until_checkpoint_ = is_checkpoint ? checkpoint_interval_ : until_checkpoint_ - 1;
  }
  return posted;
}

int SendQueue::submit(Deferred& deferred, std::uint64_t wr_id) {
  ibv_send_wr& wr = deferred.send;
  if (wr.opcode == IBV_WR_BIND_MW) {
    // The program was told the new key when it posted. Providers derive it from this field.
    wr.bind_mw.mw->rkey = wr.bind_mw.rkey;
    ibv_mw_bind bind{wr_id, wr.send_flags, wr.bind_mw.bind_info};
    return ibv_bind_mw(qp_, wr.bind_mw.mw, &bind);
  }
  // An empty write is as good a probe: it too completes once the peer has seen all before it.
  if (is_empty_read(wr) && cq_.device().fails_empty_reads()) wr.opcode = IBV_WR_RDMA_WRITE;
  wr.wr_id = wr_id;
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(qp_, &wr, &refused);
}

void SendQueue::make_empty(Deferred& deferred) {
  deferred.send.opcode = IBV_WR_SEND;
  deferred.send.send_flags = IBV_SEND_SIGNALED;
  deferred.send.num_sge = 0;
}

std::uint32_t SendQueue::allowance() const {
  if (owner_.has_failed()) return UINT32_MAX;
  if (held_) return 0;
  return managed_ ? std::min<std::uint64_t>(enabled_, UINT32_MAX) : UINT32_MAX;
}

void SendQueue::on_submitted(std::uint32_t count) {
  enabled_ -= std::min<std::uint64_t>(enabled_, count);
}

void SendQueue::enable(std::uint32_t count) {
  enabled_ += count;
  submit_waiting();
}

void SendQueue::hold(bool held) {
  held_ = held;
  submit_waiting();
}

bool SendQueue::awaits_signalled_request() const {
  for (const Request* request = submitted().front(); request != nullptr; request = request->next) {
    if (request->summary.is_signalled()) return true;
  }
  return false;
}

void SendQueue::reap() { cq_.collect(); }
void SendQueue::on_error_completion() { owner_.notice_error(); }
void SendQueue::on_late_refusal() { owner_.flush(); }

}  // namespace verbs_backend
