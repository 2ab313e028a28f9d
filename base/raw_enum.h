// C programs leave any number in an enum, which C++ may not load as that enum.
#pragma once

#include <cstdint>
#include <cstring>

namespace base {

template <typename Enum>
std::uint32_t raw(const Enum& field) {
  static_assert(sizeof field == sizeof(std::uint32_t));
  std::uint32_t value;
  std::memcpy(&value, &field, sizeof value);
  return value;
}

}  // namespace base
