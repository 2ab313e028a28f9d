// Guessing which cache lines the next send will miss on.
//
// A small send needs the peer's receive entry, its own bytes, which the peer has often just
// written, and the peer's buffer, which the peer is watching. Each takes as long as the message
// would alone. Asked for together and early, they take that long in all.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "softhca/layout.h"
#include "softhca/ordered_copy.h"

namespace softhca {

// The sender records. Anybody may prepare, with no lock: a prefetch is harmless wherever it points.
class Forecast {
 public:
  void record_copy(const char* to, const char* from, uint64_t length) {
    to_.record(to + length - 1);
    from_.record(from + length - 1);
    length_.store(std::min(length, kMostBytes), std::memory_order_relaxed);
  }
  void record_receive(const void* next_entry) {
    receive_.store(next_entry, std::memory_order_relaxed);
  }

  // For a post of a receive, which usually comes just before a send.
  void prepare_early() {
    const void* const receive = receive_.load(std::memory_order_relaxed);
    if (receive == nullptr) return;
    record_receive(nullptr);
    __builtin_prefetch(receive);
    for_each_line(from_, [](const void* line) { __builtin_prefetch(line); });
    prepare();
  }
  void prepare() const { for_each_line(to_, prefetch_for_write); }

 private:
  // The processor follows longer runs by itself.
  static constexpr uint64_t kMostBytes = 1024;

  // The last bytes of successive messages.
  class Series {
   public:
    void record(const char* last_byte) {
      const auto seen = reinterpret_cast<uintptr_t>(last_byte);
      const uintptr_t stride = seen - std::exchange(last_, seen);
      const bool is_steady = stride == std::exchange(stride_, stride);
      next_.store(is_steady ? seen + stride : 0, std::memory_order_relaxed);
    }
    uintptr_t next() const { return next_.load(std::memory_order_relaxed); }

   private:
    uintptr_t last_ = 0;
    uintptr_t stride_ = 0;
    std::atomic<uintptr_t> next_ = 0;
  };

  template <typename Fetch>
  void for_each_line(const Series& series, Fetch fetch) const {
    const uintptr_t last = series.next();
    if (last == 0) return;
    const uintptr_t first = last + 1 - length_.load(std::memory_order_relaxed);
    const uintptr_t line = first & ~(kCacheLine - 1);
    for (uintptr_t offset = 0; offset < last + 1 - line; offset += kCacheLine) {
      fetch(reinterpret_cast<const void*>(line + offset));
    }
  }

  Series to_;
  Series from_;
  std::atomic<uint64_t> length_ = 0;
  std::atomic<const void*> receive_ = nullptr;
};

}  // namespace softhca
