#include "verbs_backend/completion_queue.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/log.h"

namespace verbs_backend {
namespace {

using Guard = base::BiasedLock::Guard;

constexpr int kBatch = 32;

// Every poll visits every link, so the chain grows fast; but a NIC's CQs are pinned memory.
constexpr std::uint32_t kLargestFirstLink = 4095;
constexpr std::uint32_t kLargestLink = (1 << 20) - 1;
constexpr std::uint32_t kGrowth = 8;

}  // namespace

CompletionQueue::DeviceCq::DeviceCq(CompletionQueue& queue, std::uint32_t entries)
    : CompletionSource(queue.tag_), owner(queue), size(entries), unclaimed(entries) {
  Device& device = queue.device_;
  CompletionSource* const source = this;
  cq = {device.api().create_cq(device.context(), static_cast<int>(entries), source,
                               device.completion_events().channel(), 0),
        {device.api().destroy_cq}};
  if (!cq) throw Failure::from_errno("ibv_create_cq");
}

CompletionQueue::Claim::Claim(CompletionQueue& queue, const Need& need) : need_(need) {
  {
    const Guard guard(queue.lock_);
    for (DeviceCq& link : queue.chain_) {
      if (try_claim(link)) return;
    }
  }
  std::list<DeviceCq> fresh = queue.make_link(need.entries + need.shared_entries);
  try_claim(fresh.front());
  const Guard guard(queue.lock_);
  queue.chain_.splice(queue.chain_.end(), fresh);
  queue.update_direct();
  queue.arm_chain();
}

bool CompletionQueue::Claim::try_claim(DeviceCq& link) {
  const bool shares = link.shared_claims.contains(need_.shared_queue);
  const std::uint32_t entries = need_.entries + (shares ? 0 : need_.shared_entries);
  if (entries > link.unclaimed) return false;
  if (need_.shared_queue != nullptr) ++link.shared_claims[need_.shared_queue];
  link.unclaimed -= entries;
  link_ = &link;
  return true;
}

CompletionQueue::Claim::~Claim() {
  decltype(DeviceCq::shared_claims)::node_type freed_outside_the_lock;
  const Guard guard(link_->owner.lock_);
  link_->unclaimed += need_.entries;
  if (need_.shared_queue != nullptr && --link_->shared_claims[need_.shared_queue] == 0) {
    freed_outside_the_lock = link_->shared_claims.extract(need_.shared_queue);
    link_->unclaimed += need_.shared_entries;
  }
}

CompletionQueue::CompletionQueue(Device& device, base::BiasedLock& lock,
                                 std::uint32_t expected_entries, std::uint64_t tag)
    : device_(device), lock_(lock), expected_entries_(expected_entries), tag_(tag) {}

CompletionQueue::~CompletionQueue() {
  const auto no_events = device_.completion_events().pause();
  chain_.clear();
}

// Called without the lock.
std::list<CompletionQueue::DeviceCq> CompletionQueue::make_link(std::uint32_t needed) {
  std::uint32_t size = std::min(expected_entries_, kLargestFirstLink);
  if (const Guard guard(lock_); !chain_.empty()) size = (chain_.back().size + 1) * kGrowth - 1;
  size = std::min({size, kLargestLink, static_cast<std::uint32_t>(device_.attributes().max_cqe)});

  for (std::list<DeviceCq> fresh;; size /= 2) {
    try {
      fresh.emplace_back(*this, std::max(size, needed));
      return fresh;
    } catch (const Failure& failure) {
      if (size <= needed || !may_be_too_large(failure.error())) throw;
    }
  }
}

void CompletionQueue::absorb(const ibv_wc& completion) {
  Request& request = Request::of(completion);
  if (!request.summary.is_signalled() && request.queue->is_plain(request, completion)) {
    return request.queue->finish_hidden();
  }
  if (!request.queue->complete(request, completion)) return;
  ready_.push(request);
  ++ready_count_;
  ++arrivals_;
  direct_ = nullptr;
}

std::size_t CompletionQueue::collect() {
  std::size_t total = 0;
  std::array<ibv_wc, kBatch> batch;
  for (const DeviceCq& link : chain_) {
    for (int count = kBatch; count == kBatch; total += count) {
      count = ibv_poll_cq(link.cq.get(), kBatch, batch.data());
      if (count < 0) [[unlikely]] {
        base::log_error("the device failed to poll a completion queue: see dmesg");
        failed_ = true;
        break;
      }
      for (const ibv_wc& completion : std::span(batch.data(), count)) absorb(completion);
    }
  }
  return total;
}

void CompletionQueue::purge(std::uint32_t qp_number) {
  collect();
  ready_.extract([&](Request& request) {
    if (request.completion.qp_num != qp_number) return false;
    request.queue->release(request);
    --ready_count_;
    return true;
  });
  update_direct();
}

bool CompletionQueue::arm(Trigger trigger, std::uint32_t count) {
  collect();
  if (trigger_ == Trigger::kNone) arrivals_when_armed_ = arrivals_;
  trigger_ = std::max(trigger_, trigger);
  if (trigger == Trigger::kCount) trigger_count_ = count;
  if (trigger_ != Trigger::kSolicited && notify_if_triggered()) return true;
  if (!arm_chain()) return false;

  // The device announces nothing that arrived before it was armed.
  if (trigger_ != Trigger::kSolicited && collect() > 0) notify_if_triggered();
  return true;
}

bool CompletionQueue::arm_chain() {
  if (trigger_ == Trigger::kNone) return true;
  // A completion does not say whether it was solicited, so only the device can tell.
  const bool solicited = trigger_ == Trigger::kSolicited;
  const auto wanted = solicited ? DeviceCq::Armed::kSolicited : DeviceCq::Armed::kAll;
  for (DeviceCq& link : chain_) {
    if (link.armed >= wanted) continue;
    if (ibv_req_notify_cq(link.cq.get(), solicited ? 1 : 0) != 0) return false;
    link.armed = wanted;
  }
  return true;
}

bool CompletionQueue::notify_if_triggered() {
  const bool arrived = arrivals_ != arrivals_when_armed_;
  const bool triggered = (trigger_ == Trigger::kSolicited && arrived) ||
                         (trigger_ == Trigger::kCount && ready_count_ >= trigger_count_) ||
                         (trigger_ == Trigger::kNext && (arrived || ready_count_ > 0));
  if (!triggered) return false;
  trigger_ = Trigger::kNone;
  if (listener_ != nullptr) listener_->notify();
  return true;
}

void CompletionQueue::DeviceCq::on_event() {
  const Guard guard(owner.lock_);
  armed = Armed::kNo;
  owner.collect();
  if (owner.trigger_ == Trigger::kNone || owner.notify_if_triggered()) return;

  // The event brought only hidden entries, or too few.
  owner.arm_chain();
  if (owner.collect() > 0) owner.notify_if_triggered();
}

}  // namespace verbs_backend
