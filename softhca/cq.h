// Completion queues and their channels.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "base/biased_lock.h"
#include "softhca/completion_ring.h"
#include "softhca/context.h"

namespace softhca {

class Channel : public ibv_comp_channel, public Resource {
 public:
  explicit Channel(Context& owner);

  uint32_t number() const { return number_; }
  void add(Cq& cq);
  void remove(Cq& cq);
  // Null, with errno set, if the wait ends without an event.
  Cq* next_event();
  // Makes the descriptor readable if an event waits and whoever fired it did not.
  void recover();

 private:
  struct Member {
    Cq* cq;
    uint64_t delivered;
    uint64_t waiting() const;
  };

  const base::UniqueFd counter_;
  const uint32_t number_;
  std::mutex mutex_;
  std::vector<Member> members_;
  size_t last_served_ = 0;
};

// Begins as ibv_cq does, so one object serves both interfaces.
class Cq : public ibv_cq_ex, public Resource {
 public:
  static Cq& of(ibv_cq* cq) { return *static_cast<Cq*>(reinterpret_cast<ibv_cq_ex*>(cq)); }

  Cq(Context& owner, const ibv_cq_init_attr_ex& attr);
  ~Cq() override;

  CompletionRing& ring() const { return ring_; }
  Arena::Block& block() { return block_; }

  // With a count of 1, `time` may ask when the completion was added.
  int poll(int count, ibv_wc* completions, uint64_t* time = nullptr);
  void add(Completion completion) {
    if (!ring_.push(completion)) [[unlikely]]
      report_overrun();
    notify(false);
  }

  // Moves what the ring holds out of it, so that no entry refers to a queue's records any more.
  // Then `edit` may add errors, or take entries out, through the two functions below.
  template <typename Edit>
  void settle(Edit edit) {
    const base::BiasedLock::Guard guard(lock_);
    const int error = as_verb([&] {
      while (ring_.holds(head_)) take_into_backlog();
      edit();
    });
    if (error != 0 || backlog_.size() > ring_.capacity()) report_overrun();
  }
  void add_error(uint32_t qpn, uint64_t wr_id, ibv_wc_status status);
  void remove_all_of(uint32_t qpn);

  // For the node's thread: what peers have flagged, and what a dead one has left undone.
  void relay_events();
  void recover_events();

 private:
  struct Settled {
    ibv_wc completion;
    uint64_t time;
  };

  void silence() override;
  void notify(bool solicited);
  void report_overrun();
  bool resolve(Completion completion, ibv_wc& result);
  void take_into_backlog();
  int poll_backlog(int count, ibv_wc* completions, uint64_t* time);

  std::optional<Use<Channel>> channel_;
  Arena::Block block_;
  CompletionRing& ring_;
  std::atomic<bool> overrun_reported_ = false;

  base::BiasedLock lock_;

  uint64_t head_ = 0;
  std::deque<Settled> backlog_;  // Older than all that is in the ring.
};

}  // namespace softhca
