#include "verbs_backend/work_queue.h"

#include <algorithm>
#include <exception>

#include "base/log.h"
#include "verbs_backend/failure.h"

namespace verbs_backend {

namespace {

// Running out of records is the cue to reap, so this is the least that is reaped at a time.
constexpr std::uint32_t kSpareRecords = 32;

Request blank_record(WorkQueue* queue) {
  Request request{};
  request.queue = queue;
  return request;
}

}  // namespace

WorkQueue::WorkQueue(const Shape& shape, Helper& helper, Task& task, bool keeps_lists)
    : records_(blank_record(this), keeps_lists ? shape.list_bytes : 0),
      depth_(shape.depth),
      device_depth_(shape.device_depth),
      copies_({}, shape.list_bytes),
      helper_(helper),
      task_(task) {}

std::uint32_t WorkQueue::device_room() const {
  return device_depth_ - (unfinished() - waiting_count_);
}

bool WorkQueue::must_wait(std::uint32_t count) const {
  return has_waiting() || defers_next_ || count > std::min(device_room(), allowance());
}

void WorkQueue::update_fast_path() {
  const bool fast = open_ && ordered_ && !has_waiting() && allows_fast_path();
  const std::uint32_t records = records_.capacity();
  const std::uint32_t limit = fast ? std::min({depth_, device_depth_, records}) : 0;
  if (limit == fast_limit_.load(std::memory_order_relaxed)) return;
  fast_limit_ = limit;
  // The other queue of the pair may have called `leave_fast_path` just before that store.
  if (!allows_fast_path()) leave_fast_path();
}

Posted WorkQueue::make_room(std::uint32_t count) {
  if (!open_) return Posted::kWrongState;
  if (count > room() || outstanding_ + count > records_.capacity() || must_wait(count)) reap();
  if (count > room()) return Posted::kFull;
  try {
    const bool waits = must_wait(count);
    records_.reserve(std::min(outstanding_ + count + kSpareRecords, depth_));
    copies_.reserve(waiting_count_ + spent_count_ + (waits ? count : 1));
    if (waits) helper_.start();
  } catch (const std::exception& error) {
    base::log_error("a request cannot be queued (%s): raise the process's limits", error.what());
    return Posted::kNoMemory;
  }
  return Posted::kYes;
}

Posted WorkQueue::admit(const Summary& summary, Deferred& deferred) {
  const bool waits = must_wait(1);
  defers_next_ = false;
  Request& request = record(summary);
  if (waits) {
    request.deferred = &deferred;
    waiting_.push(request);
    ++waiting_count_;
    helper_.schedule(task_);
  } else {
    if (ordered_) submitted_.push(request);
    const int refusal = submit(deferred, request.wr_id());
    deferred.keep_alive.reset();  // The caller has a reference too.
    discard(deferred);
    if (refusal != 0) return retract(request.wr_id(), refusal);
    on_submitted(1);
  }
  update_fast_path();
  return Posted::kYes;
}

Posted WorkQueue::retract(std::uint64_t wr_id, int refusal) {
  if (ordered_) submitted_.extract([&](const Request& listed) { return listed.wr_id() == wr_id; });
  free_slot(*reinterpret_cast<Request*>(wr_id));
  if (error_of(refusal) == ENOMEM) {
    base::log_error("the device has no memory for a request: try it again");
    return Posted::kNoMemory;
  }
  base::log_error(
      "the device refused a request: check its lengths and, for an atomic, that the remote "
      "address is a multiple of 8");
  return Posted::kRefused;
}

void WorkQueue::discard(Deferred& deferred) {
  if (!deferred.keep_alive) return copies_.give(deferred);
  deferred.keep_alive->on_left_queue();
  spent_.push(deferred);
  ++spent_count_;
}

std::shared_ptr<Retained> WorkQueue::take_retained() {
  if (spent_.empty()) return nullptr;
  --spent_count_;
  Deferred& deferred = spent_.pop();
  copies_.give(deferred);
  return std::move(deferred.keep_alive);
}

std::uint32_t WorkQueue::submit_waiting() {
  std::uint32_t count = 0;
  for (; has_waiting() && device_room() > 0 && count < allowance(); ++count) {
    Request& request = *waiting_.front();
    if (const int refusal = submit(*request.deferred, request.wr_id()); refusal != 0) {
      if (error_of(refusal) == ENOMEM) break;
      // An empty request stands in, so that the failure is reported in its place in the order.
      on_late_refusal();
      make_empty(*request.deferred);
      if (submit(*request.deferred, request.wr_id()) != 0) break;
      if (refused_ == nullptr) refused_ = &request;
    }
    discard(*waiting_.pop().deferred);
    --waiting_count_;
    if (ordered_) submitted_.push(request);
  }
  late_submissions_ += count;
  if (count > 0) on_submitted(count);
  update_fast_path();
  return count;
}

Progress WorkQueue::catch_up() {
  if (!has_waiting()) return Progress::kFinished;
  const std::uint64_t before = late_submissions_;
  reap();
  submit_waiting();
  return late_submissions_ != before ? Progress::kMoved : Progress::kStalled;
}

bool WorkQueue::complete(Request& request, const ibv_wc& completion) {
  if (ordered_) {
    // Those before it were unsignalled sends, of which the device reports only failures.
    while (submitted_.front() != &request) finish_hidden();
    submitted_.pop();
  }

  const bool failed = completion.status != IBV_WC_SUCCESS;
  const bool visible = open_ && (failed || request.summary.is_signalled());
  if (visible) {
    request.completion = completion;
    request.slots_released = take_unreported() + 1;
    ++unpolled_;
    if (refused_ == &request) [[unlikely]] {
      request.completion.status = IBV_WC_LOC_QP_OP_ERR;
      refused_ = nullptr;
    }
  } else {
    free_slot(request);
    ++unreported_;
  }

  if (failed) on_error_completion();
  if (has_waiting()) submit_waiting();
  return visible;
}

void WorkQueue::release(Request& request) {
  --unpolled_;
  free_slot(request);
}

void WorkQueue::open() {
  open_ = true;
  update_fast_path();
}

void WorkQueue::close() {
  open_ = false;
  leave_fast_path();
  for (; has_waiting(); --waiting_count_) {
    Request& request = waiting_.pop();
    discard(*request.deferred);
    free_slot(request);
  }
}

void WorkQueue::forget_submitted() {
  while (!submitted_.empty()) free_slot(submitted_.pop());
  unreported_ = 0;
  refused_ = nullptr;
}

}  // namespace verbs_backend
