// A half-open range of addresses.
#pragma once

#include <algorithm>
#include <cstdint>

namespace softhca {

struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  bool operator==(const Range&) const = default;
  bool empty() const { return begin >= end; }
  uint64_t size() const { return end - begin; }
  void* pointer() const { return reinterpret_cast<void*>(begin); }
  bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
  bool overlaps(Range other) const { return !intersection(other).empty(); }

  Range intersection(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  // The smallest range that contains both.
  Range hull(Range other) const {
    if (empty()) return other;
    if (other.empty()) return *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

inline constexpr Range kAllAddresses = {0, UINT64_MAX};

}  // namespace softhca
