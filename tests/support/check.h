// Checks of VAPI results that name the codes, and junk for what a call must not read or write.
#pragma once

#include <gtest/gtest.h>
#include <vapi_common.h>

#include <algorithm>
#include <cstring>
#include <source_location>
#include <span>

#define EXPECT_RET(call, code) EXPECT_STREQ(VAPI_strerror_sym(call), VAPI_strerror_sym(code))
#define ASSERT_RET(call, code) ASSERT_STREQ(VAPI_strerror_sym(call), VAPI_strerror_sym(code))
#define EXPECT_OK(call) EXPECT_RET(call, VAPI_OK)
#define ASSERT_OK(call) ASSERT_RET(call, VAPI_OK)

namespace tests {

// End the test with an exception, for helpers that return a value and so cannot ASSERT.
void require(bool holds, const char* what,
             std::source_location at = std::source_location::current());
void must(VAPI_ret_t result, std::source_location at = std::source_location::current());

inline constexpr unsigned char kJunkByte = 0xA5;

// What an uninitialised variable of an old program may hold.
template <typename T>
T junk() {
  T value;
  std::memset(&value, kJunkByte, sizeof value);
  return value;
}

template <typename T>
bool is_junk(const T& value) {
  return std::ranges::all_of(std::as_bytes(std::span(&value, 1)),
                             [](std::byte byte) { return byte == std::byte{kJunkByte}; });
}

}  // namespace tests
