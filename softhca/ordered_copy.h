// Copying into memory that another program is watching.
//
// Programs spin on a flag near the end of a message and overwrite it the moment it changes. So each
// byte is written once, and the last 64 land last and in rising order. memcpy promises neither.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace softhca {
namespace internal {

template <typename Word>
[[gnu::always_inline]] inline void copy_word(char*& to, const char*& from) {
  using Aliasing [[gnu::may_alias]] = Word;
  Word word;
  memcpy(&word, from, sizeof word);
  __atomic_store_n(reinterpret_cast<Aliasing*>(to), word, __ATOMIC_RELEASE);
  to += sizeof word;
  from += sizeof word;
}

// In aligned stores, since one that straddles two cache lines is seen in either order.
[[gnu::always_inline]] inline void copy_words(char* to, const char* from, size_t length) {
  const char* const end = to + length;
  const auto misaligned = [&](size_t size) {
    return (reinterpret_cast<uintptr_t>(to) & size) != 0;
  };
  if (length < 8) {
    while (to != end) copy_word<uint8_t>(to, from);
    return;
  }
  if (misaligned(1)) copy_word<uint8_t>(to, from);
  if (misaligned(2)) copy_word<uint16_t>(to, from);
  if (misaligned(4)) copy_word<uint32_t>(to, from);
  while (end - to >= 8) copy_word<uint64_t>(to, from);
  if (end - to >= 4) copy_word<uint32_t>(to, from);
  if (end - to >= 2) copy_word<uint16_t>(to, from);
  if (to != end) copy_word<uint8_t>(to, from);
}

void copy_long(char* to, const char* from, size_t length);

}  // namespace internal

inline void ordered_copy(char* to, const char* from, size_t length) {
  if (length <= 64) {
    internal::copy_words(to, from, length);
  } else {
    internal::copy_long(to, from, length);
  }
}

// Starts taking a cache line from whoever has it, so that a store to it later need not wait.
inline void prefetch_for_write(const void* address) {
#if defined(__x86_64__)
  asm("prefetchw %a0" : : "p"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace softhca
