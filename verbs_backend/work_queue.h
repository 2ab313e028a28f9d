// A queue of any depth in front of a device's work queue.
//
// A request is first waiting (if the device has no room for it, or it is held), then on the device,
// then unpolled (if its completion is one for the program to see). It takes up one of the
// program's slots in all three states. Nothing overtakes a waiting request, and after an error
// the waiting ones still go through the device, which flushes them in order.
//
// The queues of a queue pair are guarded by the locks of the CQs that they report to, so posting,
// reaping and polling each take one lock. Every method here needs the queue's lock.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "verbs_backend/helper.h"
#include "verbs_backend/request.h"

namespace verbs_backend {

enum class Posted {
  kYes,
  kYesAndReceivesAreDue,  // A good moment to call `ReceiveQueue::reap`, which has its own lock.
  kWrongState,
  kFull,
  kNoMemory,
  kRefused,  // By the device.
};

// What a request refers to, kept alive while it waits.
struct Retained {
  virtual ~Retained() = default;

  // Called under the queue's lock, so it must free nothing. The object is let go of later.
  virtual void on_left_queue() {}
};

// A request's own copy of all that the device will need. Its gather list or inline data follows.
struct Deferred {
  Deferred* next;
  std::shared_ptr<Retained> keep_alive;
  union {
    ibv_send_wr send;
    ibv_recv_wr receive;
  };

  ibv_sge* list() { return reinterpret_cast<ibv_sge*>(this + 1); }
};

class WorkQueue {
 public:
  struct Shape {
    std::uint32_t depth;         // As the program sees it.
    std::uint32_t device_depth;  // At least 1.
    std::size_t list_bytes;      // The most that follows a `Deferred`.
  };

  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;

  bool is_open() const { return open_; }
  bool has_waiting() const { return !waiting_.empty(); }
  std::uint32_t room() const { return depth_ - outstanding_; }

  // Whether the next post can go straight to the device.
  bool has_fast_room() const { return outstanding_ < fast_limit_.load(std::memory_order_relaxed); }

  // After kYes, `count` posts will find a slot and memory.
  Posted make_room(std::uint32_t count);

  // Makes the next request wait in software, so that it cannot be refused.
  void defer_next() {
    defers_next_ = true;
    leave_fast_path();
  }

  // Gives the device as many waiting requests as it can take, and returns their number.
  std::uint32_t submit_waiting();

  // Collects what the device has finished, which frees the slots of unsignalled requests.
  virtual void reap() = 0;

  // For the helper: reaps and submits.
  Progress catch_up();

  // One of the objects that waiting requests no longer need, or null. Drop it without the lock.
  std::shared_ptr<Retained> take_retained();

  void open();

  // Refuses further posts, forgets what is waiting and hides what fails from now on.
  void close();

  // Forgets what is on the device, which must no longer know of it.
  void forget_submitted();

  // Sends the next post down the careful path. This alone needs no lock.
  void leave_fast_path() { fast_limit_ = 0; }

  // The usual completion: a success with nothing before or behind it to see to.
  bool is_plain(const Request& request, const ibv_wc& completion) const {
    return submitted_.front() == &request && completion.status == IBV_WC_SUCCESS &&
           waiting_.empty();
  }

  // Completes and releases the oldest request.
  void finish_oldest() { free_slot(submitted_.pop()); }
  void finish_hidden() {
    finish_oldest();
    ++unreported_;
  }

  // How many requests have finished silently since the last visible completion.
  std::uint32_t take_unreported() { return std::exchange(unreported_, 0); }

  // Takes any completion. Returns whether the program is to see it, and then to `release` it.
  virtual bool complete(Request& request, const ibv_wc& completion);
  virtual void release(Request& request);

 protected:
  WorkQueue(const Shape& shape, Helper& helper, Task& task, bool keeps_lists = false);
  ~WorkQueue() = default;

  // Returns non-zero if the device refuses.
  virtual int submit(Deferred& deferred, std::uint64_t wr_id) = 0;

  // Turns a request into an empty one, which any device accepts.
  virtual void make_empty(Deferred& deferred) = 0;

  // How many more requests may go to the device, room apart.
  virtual std::uint32_t allowance() const { return UINT32_MAX; }
  virtual bool allows_fast_path() const { return true; }
  virtual void on_submitted(std::uint32_t count) = 0;
  virtual void on_error_completion() = 0;

  // The device would not take a request that the program was told had been posted.
  virtual void on_late_refusal() = 0;

  // Records a request that is about to go to the device. `retract` undoes that.
  Request& record_submitted(const Summary& summary) {
    Request& request = record(summary);
    submitted_.push(request);
    return request;
  }
  [[gnu::noinline]] Posted retract(std::uint64_t wr_id, int refusal);

  Request& next_record() const { return records_.next(); }

  // The careful path: `make_room`, then fill in `take_deferred()`, then `admit`.
  Deferred& take_deferred() { return copies_.take(); }
  Posted admit(const Summary& summary, Deferred& deferred);

  void update_fast_path();
  const Fifo<Request>& submitted() const { return submitted_; }
  std::uint32_t unreported() const { return unreported_; }
  std::uint32_t unfinished() const { return outstanding_ - unpolled_; }
  bool is_deeper_than_device() const { return depth_ > device_depth_; }

  // For a queue whose requests complete in any order, and so are not listed.
  void complete_out_of_order() { ordered_ = false; }

 private:
  Request& record(const Summary& summary) {
    Request& request = records_.take();

    request.summary = summary;
    ++outstanding_;
    return request;
  }
  void free_slot(Request& request) {
    records_.give(request);
    --outstanding_;
  }

  void discard(Deferred& deferred);
  std::uint32_t device_room() const;
  bool must_wait(std::uint32_t count) const;

  // A post goes straight to the device while fewer than this are outstanding.
  std::atomic<std::uint32_t> fast_limit_ = 0;
  std::uint32_t outstanding_ = 0;
  std::uint32_t unreported_ = 0;
  Pool<Request> records_;
  Fifo<Request> submitted_;
  Fifo<Request> waiting_;

  std::uint32_t waiting_count_ = 0;
  std::uint32_t unpolled_ = 0;
  std::uint64_t late_submissions_ = 0;
  const std::uint32_t depth_;
  const std::uint32_t device_depth_;
  bool open_ = false;
  bool ordered_ = true;
  bool defers_next_ = false;
  const Request* refused_ = nullptr;
  Pool<Deferred> copies_;
  Fifo<Deferred> spent_;  // Those that still keep something alive.
  std::uint32_t spent_count_ = 0;
  Helper& helper_;
  Task& task_;
};

}  // namespace verbs_backend
