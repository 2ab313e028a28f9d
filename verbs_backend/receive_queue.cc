#include "verbs_backend/receive_queue.h"

#include <algorithm>

#include "verbs_backend/completion_queue.h"
#include "verbs_backend/queue_pair.h"

namespace verbs_backend {

using Guard = base::BiasedLock::Guard;

void BasicReceiveQueue::keep_list(ScatterList list) {
  if (takes_datagrams_) std::copy(list.begin(), list.end(), next_record().list());
}

Posted BasicReceiveQueue::post_copy(const Summary& summary, ScatterList list) {
  if (const Posted room = make_room(1); room != Posted::kYes) return room;
  Deferred& copy = take_deferred();
  copy.receive = {0, nullptr, copy.list(), static_cast<int>(list.size())};
  std::copy(list.begin(), list.end(), copy.list());
  keep_list(list);
  return admit(summary, copy);
}

int BasicReceiveQueue::submit(Deferred& deferred, std::uint64_t wr_id) {
  deferred.receive.wr_id = wr_id;
  return post_to_device(deferred.receive);
}

ReceiveQueue::ReceiveQueue(QueuePair& owner, CompletionQueue& cq, const Shape& shape)
    : BasicReceiveQueue(shape, cq.device().helper(), owner, owner.verbs()->qp_type == IBV_QPT_UD),
      qp_(owner.verbs()),
      operation_(qp_->qp_type == IBV_QPT_UD ? kDatagramReceive : kReceive),
      owner_(owner),
      cq_(cq) {}

Posted ReceiveQueue::post(std::uint64_t id, ScatterList list, bool signalled) {
  const Summary summary{id, operation_, flags(signalled), list.size()};
  if (!has_fast_room()) return post_copy(summary, list);
  keep_list(list);
  return submit_new(summary, list);
}

void ReceiveQueue::reap() {
  const std::uint32_t hidden_before = unreported();
  cq_.collect();
  due_.store(unreported() != hidden_before, std::memory_order_relaxed);
}

bool ReceiveQueue::allows_fast_path() const { return !owner_.has_failed(); }

// Posting a receive rings no doorbell, so Soft-RoCE flushes it only when told to again.
void ReceiveQueue::on_submitted(std::uint32_t) {
  if (owner_.has_failed()) owner_.flush();
}

void ReceiveQueue::on_error_completion() { owner_.notice_error(); }
void ReceiveQueue::on_late_refusal() { owner_.flush(); }

std::unique_ptr<SharedReceiveQueue> SharedReceiveQueue::create(Device& device, ibv_pd* pd,
                                                               base::BiasedLock& lock,
                                                               std::uint32_t depth,
                                                               std::uint32_t entries,
                                                               std::uint64_t tag) {
  const std::uint32_t wanted = device.receive_depth(depth, device.attributes().max_srq_wr);
  for (std::uint32_t device_depth = wanted;; device_depth /= 2) {
    ibv_srq_init_attr attr{reinterpret_cast<void*>(tag), {device_depth, entries, 0}};
    Owned<ibv_srq> srq(device.api().create_srq(pd, &attr), {device.api().destroy_srq});
    if (srq) {
      return std::unique_ptr<SharedReceiveQueue>(new SharedReceiveQueue(
          device, std::move(srq), lock, {depth, device_depth, entries * sizeof(ibv_sge)}, tag));
    }
    if (device_depth <= kShallowestQueue || !may_be_too_large(errno)) {
      throw Failure::from_errno("ibv_create_srq");
    }
  }
}

SharedReceiveQueue::SharedReceiveQueue(Device& device, Owned<ibv_srq> srq, base::BiasedLock& lock,
                                       const Shape& shape, std::uint64_t tag)
    : BasicReceiveQueue(shape, device.helper(), *this, true),
      device_(device),
      srq_(std::move(srq)),
      lock_(lock),

      device_depth_(shape.device_depth),
      tag_(tag) {
  complete_out_of_order();
  open();
}

SharedReceiveQueue::~SharedReceiveQueue() { device_.helper().cancel(*this); }

int SharedReceiveQueue::post_to_device(ibv_recv_wr& wr) {
  ibv_recv_wr* refused = nullptr;
  return ibv_post_srq_recv(srq_.get(), &wr, &refused);
}

void SharedReceiveQueue::set_limit(std::uint32_t limit) {
  if (!is_deeper_than_device()) {
    ibv_srq_attr attr{0, 0, limit};
    check(device_.api().modify_srq(srq_.get(), &attr, IBV_SRQ_LIMIT), "ibv_modify_srq");
    return;
  }
  device_.helper().start();
  const Guard guard(lock_);
  software_limit_ = limit;
  device_.helper().schedule(*this);
}

std::uint32_t SharedReceiveQueue::limit() {
  if (!is_deeper_than_device()) {
    ibv_srq_attr attr{};
    check(device_.api().query_srq(srq_.get(), &attr), "ibv_query_srq");
    return attr.srq_limit;
  }
  const Guard guard(lock_);
  return software_limit_;
}

void SharedReceiveQueue::attach(CompletionQueue& cq, const ibv_qp& qp) {
  const auto paused = device_.helper().pause();
  const Guard guard(lock_);
  std::uint32_t& users = cqs_[&cq];
  try {
    if (qp.qp_type == IBV_QPT_UD) datagram_qps_.insert(qp.qp_num);
  } catch (const std::bad_alloc&) {
    if (users == 0) cqs_.erase(&cq);
    throw;
  }
  ++users;
}

void SharedReceiveQueue::detach(CompletionQueue& cq, std::uint32_t qp_number) {
  // Declared first, so that they are freed outside the locks.
  decltype(datagram_qps_)::node_type qp_node;
  decltype(cqs_)::node_type cq_node;
  const auto paused = device_.helper().pause();
  const Guard guard(lock_);
  qp_node = datagram_qps_.extract(qp_number);
  if (--cqs_[&cq] == 0) cq_node = cqs_.extract(&cq);
}

bool SharedReceiveQueue::complete(Request& request, const ibv_wc& completion) {
  const Guard guard(lock_);
  if (datagram_qps_.contains(completion.qp_num)) request.summary.operation = kDatagramReceive;
  WorkQueue::complete(request, completion);
  if (unfinished() < software_limit_) {
    software_limit_ = 0;
    device_.async_events().raise({IBV_EVENT_SRQ_LIMIT_REACHED, tag_});
  }
  return true;
}

void SharedReceiveQueue::release(Request& request) {
  const Guard guard(lock_);
  WorkQueue::release(request);
}

Progress SharedReceiveQueue::advance() {
  std::size_t collected = 0;
  for (const auto& [cq, users] : cqs_) {
    const Guard guard(cq->lock());
    collected += cq->collect();
  }
  const Guard guard(lock_);
  submit_waiting();
  if (!has_waiting() && software_limit_ == 0) return Progress::kFinished;
  return collected > 0 ? Progress::kMoved : Progress::kStalled;
}

}  // namespace verbs_backend
