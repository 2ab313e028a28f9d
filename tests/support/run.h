// What kind of run this is: on which device, and at quick or full counts.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace tests {

// `name` is one of DEVICES in bazel/defs.bzl.
inline bool on_device(std::string_view name) {
  const char* device = std::getenv("TEST_DEVICE");
  return device != nullptr && device == name;
}

inline bool on_roce() {
  return on_device("mlx5-roce") || on_device("irdma-roce") || on_device("rxe");
}
inline bool device_has_uc() { return !on_device("irdma-roce"); }
inline bool device_has_srq() { return !on_device("irdma-roce"); }

// `full` under `bazel test --test_env=VAPI_TEST_FULL=1`, and otherwise `quick`.
inline std::uint64_t repetitions(std::uint64_t quick, std::uint64_t full) {
  const char* flag = std::getenv("VAPI_TEST_FULL");
  return flag != nullptr && std::string_view(flag) == "1" ? full : quick;
}

}  // namespace tests
