#include "verbs_backend/cross_channel.h"

namespace verbs_backend {

using Guard = base::BiasedLock::Guard;

ManagementQueue::ManagementQueue(Device& device) : helper_(device.helper()) { helper_.start(); }

ManagementQueue::~ManagementQueue() { helper_.cancel(*this); }

void ManagementQueue::post_wait(CompletionQueue& cq, std::uint32_t count) {
  const std::lock_guard lock(mutex_);
  std::uint64_t& awaited = awaited_[&cq];
  requests_.emplace_back(Wait{&cq, awaited + count});
  awaited += count;
  helper_.schedule(*this);
}

void ManagementQueue::post_enable(QueuePair& qp, std::uint32_t count) {
  const std::lock_guard lock(mutex_);
  requests_.emplace_back(Enable{&qp, count});
  helper_.schedule(*this);
}

bool ManagementQueue::Wait::try_run() const {
  const Guard guard(cq->lock());
  cq->collect();
  return cq->arrivals() >= arrivals;
}

bool ManagementQueue::Enable::try_run() const {
  const Guard guard(qp->send_cq().lock());
  qp->sends().enable(count);
  return true;
}

bool ManagementQueue::run_ready() {
  const std::size_t before = requests_.size();
  const auto try_run = [](const auto& request) { return request.try_run(); };
  while (!requests_.empty() && std::visit(try_run, requests_.front())) requests_.pop_front();
  return requests_.size() != before;
}

std::size_t ManagementQueue::run() {
  const std::lock_guard lock(mutex_);
  run_ready();
  return requests_.size();
}

Progress ManagementQueue::advance() {
  const std::lock_guard lock(mutex_);
  if (run_ready()) return Progress::kMoved;
  return requests_.empty() ? Progress::kFinished : Progress::kStalled;
}

}  // namespace verbs_backend
