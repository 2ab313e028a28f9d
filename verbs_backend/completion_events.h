// Completion events: the device's one channel, and the two ways in which a program listens to it.
//
// Whoever wants an event sleeps on the channel itself and reads it for everyone, so an event
// reaches a handler, or a thread in a blocking wait, with one wake-up.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "verbs_backend/doorbell.h"
#include "verbs_backend/owned.h"
#include "verbs_backend/port/verbs_api.h"
#include "verbs_backend/request.h"

namespace verbs_backend {

// The `cq_context` of each of the device's CQs.
class CompletionSource {
 public:
  explicit CompletionSource(std::uint64_t tag) : tag_(tag) {}
  std::uint64_t tag() const { return tag_; }
  virtual void on_event() = 0;

 protected:
  ~CompletionSource() = default;

 private:
  const std::uint64_t tag_;
};

class CompletionListener {
 public:
  virtual ~CompletionListener() = default;

  // Called under the CQ's lock, from any thread.
  virtual void notify() = 0;

  // Called once there will be no more notifications.
  virtual void close() = 0;
};

class CompletionHandler;

class CompletionEvents {
 public:
  // Throws Failure.
  CompletionEvents(const VerbsApi& api, ibv_context* context);

  ibv_comp_channel* channel() const { return channel_.get(); }
  ServiceThread& thread() { return thread_; }

  // Passes on one event, if there is one.
  void dispatch();

  // No event is passed on while the result is held. Take it before any CQ's lock.
  [[nodiscard]] std::unique_lock<std::mutex> pause() { return std::unique_lock(dispatching_); }

 private:
  friend class CompletionHandler;

  void step();

  const VerbsApi& api_;
  Owned<ibv_comp_channel> channel_;
  std::mutex dispatching_;
  std::mutex due_mutex_;
  Fifo<CompletionHandler> due_;
  ServiceThread thread_;
};

// Calls a function on the event thread, with no lock held, once for each notification.
class CompletionHandler final : public CompletionListener,
                                public std::enable_shared_from_this<CompletionHandler> {
 public:
  CompletionHandler(CompletionEvents& events, std::function<void()> call);

  void notify() override;

  // Drops the calls that are due. It does not wait for one that is running.
  void close() override;

 private:
  friend class CompletionEvents;
  friend class Fifo<CompletionHandler>;

  CompletionHandler* next = nullptr;
  std::uint32_t calls_due_ = 0;
  CompletionEvents& events_;
  const std::function<void()> call_;
};

// Lets the program's own threads sleep until a notification.
class CompletionWaiter final : public CompletionListener {
 public:
  explicit CompletionWaiter(CompletionEvents& events) : events_(events) {}

  void notify() override { doorbell_.ring(); }
  void close() override;

  // May return early. This is a cancellation point.
  Doorbell::Woken sleep(Timeout timeout);

  // Ends one wait: the present one, or else the next.
  void interrupt();
  bool take_interruption() { return closed_ || interrupted_.exchange(false); }

  // Brackets a whole wait. A thread that leaves may have used up another's wake-up.
  class Visit {
   public:
    explicit Visit(CompletionWaiter& waiter) : waiter_(waiter) { ++waiter_.visitors_; }
    ~Visit() {
      if (--waiter_.visitors_ > 0) waiter_.notify();
    }

   private:
    CompletionWaiter& waiter_;
  };

 private:
  CompletionEvents& events_;
  Doorbell doorbell_;
  std::atomic<int> visitors_ = 0;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> closed_ = false;
};

}  // namespace verbs_backend
