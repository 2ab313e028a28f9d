#include "softhca/parking.h"

#include <sys/stat.h>

#include <chrono>
#include <new>
#include <thread>

#include "softhca/softhca.h"

namespace softhca {
namespace {

// A thread that wakes writes to this while pages are on the move, so it shares a page with nothing.
struct alignas(4096) Lot {
  std::mutex gate;
  unsigned parked = 0;
  unsigned most_parked = 0;
};
constinit Lot lot;
constinit thread_local bool has_parked = false;

class Parked {
 public:
  Parked() {
    has_parked = true;
    const std::lock_guard lock(lot.gate);
    lot.most_parked = std::max(lot.most_parked, ++lot.parked);
  }
  Parked(const Parked&) = delete;
  Parked& operator=(const Parked&) = delete;
  ~Parked() {
    const std::lock_guard lock(lot.gate);
    --lot.parked;
  }
};

// The directory has a link for each thread, besides "." and "..".
nlink_t other_threads() {
  struct stat tasks {};
  return stat("/proc/self/task", &tasks) == 0 ? tasks.st_nlink - 3 : ~nlink_t{0};
}

}  // namespace

int idle_poll(pollfd* fds, nfds_t count, const timespec* timeout) {
  const Parked parked;
  return ppoll(fds, count, timeout, nullptr);
}

// Threads that have been parked before are probably on their way back.
Solitude::Solitude(std::chrono::microseconds patience) : gate_(lot.gate) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (nlink_t others = 0; (others = other_threads()) != lot.parked; gate_.lock()) {
    const bool is_late = std::chrono::steady_clock::now() > deadline;
    if (is_late && patience > kBriefly) lot.most_parked = lot.parked;  // Once is enough.
    const bool worth_waiting = !is_late && others + (has_parked ? 1 : 0) <= lot.most_parked;
    gate_.unlock();
    if (!worth_waiting) return;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

void forget_parked_threads() { new (&lot) Lot; }

}  // namespace softhca
