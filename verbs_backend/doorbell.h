// How threads sleep and are woken: on a file descriptor, so that one wait also covers the device.
#pragma once

#include <poll.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "base/unique_fd.h"

namespace verbs_backend {

using PollFunction = int (*)(pollfd* fds, nfds_t count, const timespec* timeout);
using Timeout = std::optional<std::chrono::nanoseconds>;

class Doorbell {
 public:
  enum class Woken { kByBell, kByDescriptor, kByTimeout, kBySignal };

  // Throws std::system_error.
  Doorbell();

  // Costs a system call only if someone sleeps. A ring that comes early ends the next wait.
  void ring();

  // Sleeps in `poll` until the bell rings or `fd` is readable. Without an `fd`, pass -1.
  Woken wait(PollFunction poll, int fd, Timeout timeout);

  // Forgets earlier rings. Call it before looking for the work that they announced.
  void reset() { rung_.exchange(false); }

 private:
  base::UniqueFd event_;
  std::atomic<bool> rung_ = false;
  std::atomic<int> sleepers_ = 0;
};

// A thread of the library, which starts when it is first needed and repeats one step.
class ServiceThread {
 public:
  // `idle_poll` is the only place where the thread may sleep.
  ServiceThread(const char* name, PollFunction idle_poll, std::function<void()> step)
      : name_(name), idle_poll_(idle_poll), step_(std::move(step)) {}
  ~ServiceThread() { stop(); }

  // Does nothing if the thread runs. Throws std::system_error and std::bad_alloc.
  void start();
  void stop();
  bool is_started() const { return started_.load(std::memory_order_acquire); }
  bool is_current() const { return is_started() && id_ == std::this_thread::get_id(); }
  void wake() { doorbell_->ring(); }

  // For the step. Returns whether `fd` is readable.
  bool sleep(int fd, Timeout timeout = std::nullopt) {
    return doorbell_->wait(idle_poll_, fd, timeout) == Doorbell::Woken::kByDescriptor;
  }

 private:
  void run();

  const char* const name_;
  const PollFunction idle_poll_;
  const std::function<void()> step_;
  std::mutex start_mutex_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> stopping_ = false;
  std::optional<Doorbell> doorbell_;
  std::thread thread_;
  std::thread::id id_;
};

}  // namespace verbs_backend
