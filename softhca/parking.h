// Making sure that no other thread can touch the program's memory for a while.
#pragma once

#include <chrono>
#include <mutex>

namespace softhca {

// Holds the threads that are in idle_poll() there. If they are all the others, the caller is alone.
class Solitude {
 public:
  static constexpr std::chrono::microseconds kBriefly{500};
  static constexpr std::chrono::microseconds kPatiently{100'000};

  explicit Solitude(std::chrono::microseconds patience = kBriefly);

  bool achieved() const { return gate_.owns_lock(); }

 private:
  std::unique_lock<std::mutex> gate_;
};

// The child of a fork has none of its parent's threads.
void forget_parked_threads();

}  // namespace softhca
