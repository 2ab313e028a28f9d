// Waiting for the operations that are under way in this node's memory.
//
// The poster of an operation marks its Activity, then checks its rights, then copies. Whoever takes
// a right away changes it first and then waits here for the marked operations to end. A peer that
// is stopped may never end its own, so that one is given a verdict instead: it starts again if it
// has not begun to copy, and is cut short if it has and the memory is lost to it.
#pragma once

#include <array>
#include <mutex>

#include "softhca/link.h"

namespace softhca {

// A node that sends to this one.
class Visitor : public Link {
 public:
  using Link::Link;

  bool greeted() const { return arena_.has_value(); }
  uint32_t slot() const { return slot_; }
  void accept_hello(Received& hello);
  // Whether any of its threads could be executing, in user space or in a system call.
  bool is_running() const;
  // After that, none of its threads is in an operation: it has died, or run another program.
  bool has_hung_up() const;
  void close_files() override;

 private:
  uint32_t slot_ = 0;
  base::UniqueFd tasks_;
};

class Traffic {
 public:
  struct Scope {
    uint32_t sender = kAnybody;  // A QP number.
    uint32_t target = kAnybody;  // One of this node's.
    Range lost;                  // What stopped operations may no longer touch.
    // Whether every operation in scope has fenced between marking and checking, as kernel copies
    // do. The others need a barrier on all processors.
    bool fenced = false;
  };
  // The stopped operations that were left behind. Through shared pages they can still write.
  struct Stragglers {
    bool any = false;
    Range touching;
  };

  Traffic(Arena& arena, uint32_t slot) : arena_(arena), slot_(slot) {}

  void add(Visitor& visitor);
  void remove(const Visitor& visitor);
  void tell_visitors(Message message);

  Stragglers await_visitors(const Scope& scope);
  // Waits for what this process's own QPs are doing with its memory and its views.
  void await_own(uint32_t sender = kAnybody);

 private:
  Arena& arena_;
  const uint32_t slot_;
  std::mutex mutex_;
  std::array<Visitor*, kSlots> visitors_ = {};
};

}  // namespace softhca
