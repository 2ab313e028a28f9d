#include "softhca/ordered_copy.h"

#include "softhca/layout.h"

namespace softhca::internal {
namespace {

// Whole cache lines, in any order.
#if defined(__x86_64__)
[[gnu::target_clones("avx2", "default")]]
#endif
void copy_lines(char* to, const char* from, size_t length) {
  using Vector [[gnu::vector_size(32), gnu::may_alias]] = char;
  for (size_t at = 0; at < length; at += sizeof(Vector)) {
    Vector vector;
    memcpy(&vector, from + at, sizeof vector);
    *reinterpret_cast<volatile Vector*>(to + at) = vector;
  }
}

}  // namespace

void copy_long(char* to, const char* from, size_t length) {
  const size_t head = -reinterpret_cast<uintptr_t>(to) % kCacheLine;
  const size_t body = length < head + 64 ? 0 : (length - head - 64) / kCacheLine * kCacheLine;
  copy_words(to, from, head);
  copy_lines(to + head, from + head, body);
  copy_words(to + head + body, from + head + body, length - head - body);
}

}  // namespace softhca::internal
