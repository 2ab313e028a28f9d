#include "softhca/ordered_copy.h"

#include <algorithm>
#include <array>
#include <bit>

#include "softhca/layout.h"

#if defined(__x86_64__)
#include <x86intrin.h>
#endif

namespace softhca::internal {
namespace {

template <size_t Width>
[[gnu::always_inline]] inline void copy_vectors(char* to, const char* from, size_t length) {
  using Vector [[gnu::vector_size(Width), gnu::may_alias]] = char;
#pragma GCC unroll 2
  for (size_t at = 0; at < length; at += Width) {
    Vector vector;
    memcpy(&vector, from + at, Width);
    *reinterpret_cast<volatile Vector*>(to + at) = vector;
  }
}

#if defined(__x86_64__)

// Below this, the round trip through memory costs more than streaming can save.
constexpr size_t kSmallestStreamed = 2048;
// Above this, the buffers fit no cache, and a trial would be dear.
constexpr size_t kLargestCached = 2 << 20;

[[gnu::target("avx")]] void copy_through_caches(char* to, const char* from, size_t length) {
  copy_vectors<32>(to, from, length);
}

[[gnu::target("avx"), gnu::always_inline]] inline void stream_line(char* to, const char* from) {
  for (size_t at = 0; at < kCacheLine; at += sizeof(__m256i)) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at),
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + at)));
  }
}

// Two halves at once keep more of the memory system busy than one run does.
[[gnu::target("avx")]] void copy_past_caches(char* to, const char* from, size_t length) {
  const size_t half = length / 2 / kCacheLine * kCacheLine;
  for (size_t at = 0; at < half; at += kCacheLine) {
    stream_line(to + at, from + at);
    stream_line(to + half + at, from + half + at);
  }
  if (2 * half != length) stream_line(to + 2 * half, from + 2 * half);
  _mm_sfence();
}

// Between cores that share a cache, ordinary stores are fastest. Between cores that do not,
// streaming is up to three times as fast. Which it is changes as threads migrate, and a virtual
// machine does not say, so now and then the way not in use is tried and both are timed.
class Contest {
 public:
  void copy(char* to, const char* from, size_t length) {
    const uint32_t step = copies_++ % kPeriod;
    const bool on_trial = step / kRun == 1;
    const auto way = streaming_ != on_trial ? copy_past_caches : copy_through_caches;
    // The first copies of a run meet the caches as the other way has left them.
    if (step >= 2 * kRun || step % kRun < kRun / 2) return way(to, from, length);

    const uint64_t start = __rdtsc();
    way(to, from, length);
    _mm_mfence();
    const float cost = static_cast<float>(__rdtsc() - start) / static_cast<float>(length);
    float& best = on_trial ? challenger_ : holder_;
    best = step % kRun == kRun / 2 ? cost : std::min(best, cost);
    if (step == 2 * kRun - 1 && challenger_ < holder_) streaming_ = !streaming_;
  }

 private:
  static constexpr uint32_t kRun = 4;
  static constexpr uint32_t kPeriod = 256;

  uint32_t copies_ = 0;
  bool streaming_ = false;
  float holder_ = 0;
  float challenger_ = 0;
};

// Whole cache lines, in any order.
void copy_lines(char* to, const char* from, size_t length) {
  if (!__builtin_cpu_supports("avx")) return copy_vectors<16>(to, from, length);
  if (length < kSmallestStreamed) return copy_through_caches(to, from, length);
  if (length > kLargestCached) return copy_past_caches(to, from, length);
  static thread_local constinit std::array<Contest, std::bit_width(kLargestCached) + 1> by_size;
  by_size[std::bit_width(length)].copy(to, from, length);
}

#else

void copy_lines(char* to, const char* from, size_t length) { copy_vectors<16>(to, from, length); }

#endif

}  // namespace

void copy_long(char* to, const char* from, size_t length) {
  const size_t head = -reinterpret_cast<uintptr_t>(to) % kCacheLine;
  const size_t body = length < head + 64 ? 0 : (length - head - 64) / kCacheLine * kCacheLine;
  copy_words(to, from, head);
  copy_lines(to + head, from + head, body);
  copy_words(to + head + body, from + head + body, length - head - body);
}

}  // namespace softhca::internal
