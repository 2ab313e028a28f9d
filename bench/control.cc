// What it costs to open, register and connect, and what idle objects hold.
#include <benchmark/benchmark.h>
#include <evapi.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <fstream>

#include "tests/support/hca.h"

namespace bench {
namespace {

using benchmark::State;
using tests::Hca;
using tests::must;

void open_close(State& state) {
  for ([[maybe_unused]] auto iteration : state) const Hca adapter;
}
BENCHMARK(open_close)->UseRealTime();

void register_deregister(State& state) {
  Hca adapter;
  const VAPI_mr_t request = adapter.region_request(adapter.memory(state.range(0)));
  for ([[maybe_unused]] auto iteration : state) must(adapter.try_region(request));
}
BENCHMARK(register_deregister)->Arg(1)->Arg(4096)->Arg(1 << 20)->Arg(1 << 30)->UseRealTime();

// Create, connect and destroy.
void qp_setup(State& state) {
  Hca adapter;
  const tests::Cq cq = adapter.create_cq();
  for ([[maybe_unused]] auto iteration : state) {
    const tests::Qp qp = adapter.create_qp({.cq = cq});
    qp.connect(qp.address);
    must(VAPI_destroy_qp(adapter.hca, qp.handle));
  }
}
BENCHMARK(qp_setup)->Iterations(1000)->UseRealTime();

// The time for each of as many objects as the argument says, all alive at once.
template <typename Create>
void time_each(State& state, Create create) {
  for ([[maybe_unused]] auto iteration : state) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < state.range(0); ++i) create(i);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    state.SetIterationTime(taken.count() / state.range(0));
  }
}

void create_qps(State& state) {
  Hca adapter;
  const tests::Cq cq = adapter.create_cq();
  adapter.create_qp({.cq = cq});
  time_each(state, [&](int /*index*/) { adapter.create_qp({.cq = cq}); });
}
BENCHMARK(create_qps)->Arg(100)->Arg(1000)->Iterations(1)->UseManualTime();

void create_regions(State& state) {
  constexpr std::size_t kSize = 4096;
  Hca adapter;
  const auto memory = adapter.memory(state.range(0) * kSize);
  adapter.buffer(kSize);
  time_each(state, [&](int index) {
    adapter.register_region(adapter.region_request(memory.subspan(index * kSize, kSize)));
  });
}
BENCHMARK(create_regions)->Arg(1000)->Arg(100'000)->Iterations(1)->UseManualTime();

double resident_kib() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize() / 1024;
}

void idle_qp(State& state) {
  Hca adapter;
  const double before = resident_kib();
  for ([[maybe_unused]] auto iteration : state) {
    adapter.connected_pair({.send_depth = 50'000, .receive_depth = 50'000});
  }
  state.counters["KiB"] = (resident_kib() - before) / (2.0 * state.iterations());
}
BENCHMARK(idle_qp)->Iterations(50);

void idle_process(State& state) {
  constexpr int kMicroseconds = 500'000;
  Hca adapter;
  const tests::Qp qp = adapter.connected_pair().first;
  must(qp.receive());
  adapter.set_handler(qp.receive_cq, EVAPI_POLL_CQ_UNBLOCK_HANDLER);
  const std::clock_t before = std::clock();
  for ([[maybe_unused]] auto iteration : state) {
    VAPI_wc_desc_t completion;
    EVAPI_poll_cq_block(adapter.hca, qp.receive_cq.handle, kMicroseconds, &completion);
  }
  state.counters["% of a CPU"] = 100.0 * (std::clock() - before) / kMicroseconds;
}
BENCHMARK(idle_process)->Iterations(1);

}  // namespace
}  // namespace bench
