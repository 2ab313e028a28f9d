// The floor under NetPIPE: two processes that bounce one buffer with memcpy and spin on its last
// byte. Like NetPIPE, the receiver then clears that byte.
//
// Usage: floor REPEATS SIZE...
// Prints NetPIPE's columns, from the best of three trials as NetPIPE takes them.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "bench/pinned.h"
#include "tests/support/check.h"
#include "tests/support/peer.h"

namespace {

constexpr int kTrials = 3;

std::span<char> shared_memory(std::size_t size) {
  void* const start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  tests::require(start != MAP_FAILED, "mmap has failed");
  return {static_cast<char*>(start), size};
}

void send(std::span<char> from, std::span<char> to) {
  std::memcpy(to.data(), from.data(), from.size() - 1);
  std::atomic_ref(to.back()).store(1, std::memory_order_release);
}

void receive(std::span<char> buffer) {
  const std::atomic_ref flag(buffer.back());
  while (flag.load(std::memory_order_acquire) == 0) {
  }
  flag.store(0, std::memory_order_relaxed);
}

}  // namespace

int main(int argc, char** argv) {
  tests::require(argc > 2, "usage: floor REPEATS SIZE...");
  const int repeats = std::stoi(argv[1]);
  std::vector<std::pair<std::span<char>, std::span<char>>> buffers;
  for (const char* size : std::span(argv + 2, argv + argc)) {
    buffers.emplace_back(shared_memory(std::stoul(size)), shared_memory(std::stoul(size)));
  }

  tests::Peer echo([&](const tests::Channel& /*parent*/) {
    const bench::Pinned pinned(1);
    for (const auto& [near, far] : buffers) {
      for (int i = 0; i < kTrials * repeats; ++i) {
        receive(far);
        send(far, near);
      }
    }
  });
  const bench::Pinned pinned(0);
  for (const auto& [near, far] : buffers) {
    auto best = std::chrono::duration<double>::max();
    for (int trial = 0; trial < kTrials; ++trial) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < repeats; ++i) {
        send(near, far);
        receive(near);
      }
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
    const double seconds = best.count() / (2 * repeats);
    std::printf("%zu %f %.9f\n", near.size(), near.size() * 8.0 / (1 << 20) / seconds, seconds);
  }
  return echo.succeeds() ? 0 : 1;
}
