// Tables that pair the constants of the C interface with their names.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace vapi {

struct Name {
  std::int64_t value;
  const char* symbol;
  const char* meaning = nullptr;
};

#define VAPI_NAME(constant, ...) \
  ::vapi::Name { constant, #constant __VA_OPT__(, ) __VA_ARGS__ }

// The first entry with this value, or else `unknown`.
inline const Name& find_name(std::span<const Name> names, std::int64_t value, const Name& unknown) {
  const auto found = std::ranges::find(names, value, &Name::value);
  return found == names.end() ? unknown : *found;
}

}  // namespace vapi
