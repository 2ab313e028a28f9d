#include "verbs_backend/helper.h"

#include <algorithm>

namespace verbs_backend {
namespace {

// The interval doubles while the helper finds nothing to do, which includes the time when the
// program's own calls keep the queues moving.
constexpr std::chrono::microseconds kShortestInterval{16};
constexpr std::chrono::microseconds kLongestInterval{1024};

}  // namespace

void Helper::schedule(Task& task) {
  if (!task.scheduled_ && enlist(task)) thread_.wake();
}

// Returns whether the thread would otherwise sleep for good.
bool Helper::enlist(Task& task) {
  const std::lock_guard lock(list_mutex_);
  if (!task.scheduled_.exchange(true)) tasks_.push(task);
  return !on_timer_;
}

void Helper::cancel(Task& task) {
  if (!thread_.is_started()) return;
  const std::scoped_lock lock(running_, list_mutex_);
  if (task.scheduled_) tasks_.extract([&](const Task& listed) { return &listed == &task; });
}

void Helper::step() {
  Progress most = Progress::kFinished;
  {
    const auto running = pause();
    Fifo<Task> due;
    {
      const std::lock_guard lock(list_mutex_);
      while (!tasks_.empty()) due.push(tasks_.pop());
      on_timer_ = !due.empty();
    }
    if (!due.empty()) most = Progress::kStalled;
    while (!due.empty()) {
      Task& task = due.pop();
      task.scheduled_ = false;
      const Progress progress = task.advance();
      if (progress != Progress::kFinished) enlist(task);
      most = std::max(most, progress);
    }
  }

  interval_ = most == Progress::kStalled
                  ? std::clamp(interval_ * 2, kShortestInterval, kLongestInterval)
                  : kShortestInterval;
  thread_.sleep(-1, most == Progress::kFinished ? Timeout() : interval_);
}

}  // namespace verbs_backend
