// A software completion queue, in front of a short chain of the device's.
//
// The chain has room for everything that the attached work queues can have on the device, so it
// never overruns, whatever size the program chose and however many completions are hidden.
// Completions that were collected before the program asked for them wait in a list.
//
// Unless a method says otherwise, its caller holds `lock()`.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <list>
#include <map>
#include <memory>

#include "base/biased_lock.h"
#include "verbs_backend/device.h"
#include "verbs_backend/request.h"
#include "verbs_backend/work_queue.h"

namespace verbs_backend {

enum class Polled { kCompletion, kEmpty, kDeviceFailed };

class CompletionQueue {
 public:
  // One link of the chain.
  struct DeviceCq final : CompletionSource {
    enum class Armed { kNo, kSolicited, kAll };

    DeviceCq(CompletionQueue& queue, std::uint32_t entries);
    void on_event() override;

    CompletionQueue& owner;
    Owned<ibv_cq> cq;
    std::uint32_t size;
    std::uint32_t unclaimed;
    std::map<const void*, std::uint32_t> shared_claims;
    Armed armed = Armed::kNo;  // Until its event has been read.
  };

  // Room for a queue pair's completions. A shared receive queue needs room once in each link.
  struct Need {
    std::uint32_t entries = 0;
    const void* shared_queue = nullptr;
    std::uint32_t shared_entries = 0;
  };

  // Holds room for as long as it lives. It takes the lock itself, and throws Failure.
  class Claim {
   public:
    Claim(CompletionQueue& queue, const Need& need);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();
    ibv_cq* verbs() const { return link_->cq.get(); }

   private:
    bool try_claim(DeviceCq& link);

    const Need need_;
    DeviceCq* link_ = nullptr;
  };

  // The caller supplies the lock, so that it can outlive the queue. `expected_entries` is a hint.
  // `tag` names the queue in asynchronous events.
  CompletionQueue(Device& device, base::BiasedLock& lock, std::uint32_t expected_entries,
                  std::uint64_t tag = 0);
  ~CompletionQueue();

  Device& device() const { return device_; }
  base::BiasedLock& lock() const { return lock_; }

  // Calls `deliver(const Summary&, const ibv_wc&, slots_released)` with the oldest completion.
  // A datagram's has its sender's LID on any link.
  template <typename Deliver>
  Polled poll(Deliver deliver) {
    return can_poll_directly() ? poll_directly(deliver, deliver) : poll_list(deliver, false);
  }

  // The usual case of `poll`, in line. `deliver_plain` gets only successes that are no datagrams.
  bool can_poll_directly() const { return direct_ != nullptr; }
  template <typename DeliverPlain, typename Deliver>
  Polled poll_directly(DeliverPlain deliver_plain, Deliver deliver) {
    const int count = ibv_poll_cq(direct_, 1, &polled_);
    if (count == 0) return Polled::kEmpty;
    if (count > 0) [[likely]] {
      const Request& request = Request::of(polled_);
      if (request.queue->is_plain(request, polled_) && request.summary.is_signalled() &&
          request.summary.operation != kDatagramReceive) [[likely]] {
        ++arrivals_;
        WorkQueue& queue = *request.queue;
        deliver_plain(request.summary, polled_, queue.take_unreported() + 1);
        queue.finish_oldest();
        return Polled::kCompletion;
      }
    }
    return poll_list(deliver, count > 0);
  }

  // Moves everything from the device into the list. Returns how many entries the device had.
  std::size_t collect();

  std::uint32_t ready_count() const { return ready_count_; }

  // How many completions for the program have ever been collected.
  std::uint64_t arrivals() const { return arrivals_; }

  // Drops a queue pair's completions, the device's included.
  void purge(std::uint32_t qp_number);

  // Each kind of arming notifies the listener once. They return false if the device refuses.
  bool arm_for_next() { return arm(Trigger::kNext, 1); }  // Or at once, if the queue is not empty.
  bool arm_for_solicited() { return arm(Trigger::kSolicited, 1); }
  bool arm_for_count(std::uint32_t count) { return arm(Trigger::kCount, count); }

  // Null for none. The listener must stay alive until it is replaced.
  void set_listener(CompletionListener* listener) { listener_ = listener; }

 private:
  enum class Trigger { kNone, kSolicited, kCount, kNext };

  template <typename Deliver>
  [[gnu::noinline]] Polled poll_list(Deliver deliver, bool has_polled) {
    if (has_polled) absorb(polled_);
    if (ready_.empty()) collect();
    if (ready_.empty()) return failed_ ? Polled::kDeviceFailed : Polled::kEmpty;
    Request& request = ready_.pop();
    // Not sooner: a program that destroys a queue pair may have freed its buffers already.
    if (request.summary.operation == kDatagramReceive) {
      device_.identify_sender(request.completion, {request.list(), request.summary.length});
    }
    deliver(request.summary, request.completion, request.slots_released);
    --ready_count_;
    request.queue->release(request);
    update_direct();
    return Polled::kCompletion;
  }

  void absorb(const ibv_wc& completion);
  void update_direct() {
    direct_ = ready_.empty() && chain_.size() == 1 ? chain_.front().cq.get() : nullptr;
  }
  std::list<DeviceCq> make_link(std::uint32_t needed);
  bool arm(Trigger trigger, std::uint32_t count);
  bool arm_chain();
  bool notify_if_triggered();

  // The only link, while nothing older waits in the list.
  ibv_cq* direct_ = nullptr;
  std::uint64_t arrivals_ = 0;
  ibv_wc polled_{};

  Fifo<Request> ready_;
  std::uint32_t ready_count_ = 0;
  bool failed_ = false;

  Trigger trigger_ = Trigger::kNone;
  std::uint32_t trigger_count_ = 0;
  std::uint64_t arrivals_when_armed_ = 0;
  CompletionListener* listener_ = nullptr;

  Device& device_;
  base::BiasedLock& lock_;
  const std::uint32_t expected_entries_;
  const std::uint64_t tag_;
  std::list<DeviceCq> chain_;
};

}  // namespace verbs_backend
