// The thread that moves waiting work on while the program spins on memory or sleeps.
//
// A device does not say when it has room again, so the helper polls on a timer for as long as any
// task has work, and otherwise sleeps.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

#include "verbs_backend/doorbell.h"
#include "verbs_backend/request.h"

namespace verbs_backend {

// In rising order of urgency.
enum class Progress { kFinished, kStalled, kMoved };

class Task {
 public:
  // Runs on the helper thread, which holds no queue's lock.
  virtual Progress advance() = 0;

 protected:
  ~Task() = default;

 private:
  friend class Helper;
  friend class Fifo<Task>;

  Task* next = nullptr;
  std::atomic<bool> scheduled_ = false;
};

class Helper {
 public:
  explicit Helper(PollFunction idle_poll) : thread_("vapi-helper", idle_poll, [this] { step(); }) {}

  // Must have succeeded before the first `schedule`.
  void start() { thread_.start(); }
  void stop() { thread_.stop(); }

  // Has `task` advanced until it is finished. Any lock may be held.
  void schedule(Task& task);

  // No task runs while the result is held. Take it before any queue's lock.
  [[nodiscard]] std::unique_lock<std::mutex> pause() { return std::unique_lock(running_); }

  // Once this returns, the helper has no reference to `task`.
  void cancel(Task& task);

 private:
  void step();
  bool enlist(Task& task);

  std::mutex running_;
  std::mutex list_mutex_;
  Fifo<Task> tasks_;
  bool on_timer_ = false;
  std::chrono::microseconds interval_{0};
  ServiceThread thread_;
};

}  // namespace verbs_backend
