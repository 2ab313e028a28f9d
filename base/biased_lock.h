// A lock that costs its usual user no atomic instruction.
//
// An atomic instruction waits for every earlier store, and on a data path those are misses on
// lines that a peer is polling. So a thread that keeps taking the lock is granted a bias, and from
// then on enters with plain loads and stores. Any other thread takes the bias away with
// membarrier(2), which costs microseconds, and the lock is a mutex until the bias is earned again.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace base {

class BiasedLock {
 public:
  BiasedLock();

  class [[nodiscard]] Guard {
   public:
    explicit Guard(BiasedLock& lock) : lock_(lock), biased_(lock.try_enter_biased()) {
      if (!biased_) [[unlikely]]
        lock_.lock_mutex();
    }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() {
      if (biased_) [[likely]] {
        lock_.leave_biased();
      } else {
        lock_.mutex_.unlock();
      }
    }

   private:
    BiasedLock& lock_;
    const bool biased_;
  };

  // For a hot path that would rather start again in a function with a Guard than make a call.
  bool try_enter_biased() {
    if (favourite_.load(std::memory_order_relaxed) != __builtin_thread_pointer()) return false;
    favourite_inside_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);  // membarrier makes this a full fence.
    if (biased_.load(std::memory_order_acquire)) [[likely]]
      return true;
    leave_biased();
    return false;
  }
  void leave_biased() { favourite_inside_.store(false, std::memory_order_release); }

 private:
  void lock_mutex();

  // Set once: a former favourite could otherwise clear its successor's `favourite_inside_`.
  std::atomic<void*> favourite_ = nullptr;
  std::atomic<bool> favourite_inside_ = false;
  std::atomic<bool> biased_ = false;
  std::uint32_t streak_ = 0;
  void* last_holder_ = nullptr;
  std::mutex mutex_;
};

}  // namespace base
