#include "base/biased_lock.h"

#include <sched.h>

#include "base/barrier.h"

namespace base {
namespace {

// Enough uses of the mutex to have cost more than one membarrier.
constexpr std::uint32_t kStreakForBias = 1024;

// Registering is quick only before a process has threads, so the first lock made does it.
bool bias_can_be_revoked() {
  static const bool registered = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
  return registered;
}

}  // namespace

BiasedLock::BiasedLock() { bias_can_be_revoked(); }

void BiasedLock::lock_mutex() {
  mutex_.lock();
  if (biased_.load(std::memory_order_relaxed)) {
    biased_.store(false, std::memory_order_relaxed);
    membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    while (favourite_inside_.load(std::memory_order_acquire)) sched_yield();
  }

  void* const self = __builtin_thread_pointer();
  streak_ = last_holder_ == self ? streak_ + 1 : 0;
  last_holder_ = self;
  if (streak_ != kStreakForBias || !bias_can_be_revoked()) return;

  void* favourite = nullptr;
  if (favourite_.compare_exchange_strong(favourite, self) || favourite == self) {
    biased_.store(true, std::memory_order_relaxed);
  }
}

}  // namespace base
