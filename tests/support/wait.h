// Waiting for what another thread, process or device does, without taking its processor.
#pragma once

#include <chrono>
#include <thread>

namespace tests {

// Only a failing test waits this long.
inline constexpr std::chrono::milliseconds kPatience{15'000};

// Long enough for something that must not happen to show itself.
inline constexpr std::chrono::milliseconds kQuietTime{20};

template <typename Condition>
[[nodiscard]] bool eventually(Condition holds, std::chrono::milliseconds patience = kPatience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (int tries = 0; !holds(); ++tries) {
    if (std::chrono::steady_clock::now() > deadline) return holds();
    if (tries < 20) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
  return true;
}

template <typename Condition>
[[nodiscard]] bool never(Condition holds) {
  return !eventually(holds, kQuietTime);
}

}  // namespace tests
