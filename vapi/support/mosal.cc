// libmosal: the rate of the time counter, and the calls that managed the original's device file.
#include <mosal.h>

#include <chrono>
#include <thread>

namespace vapi {
namespace {

using Clock = std::chrono::steady_clock;

struct Reading {
  u_int64_t counts;
  Clock::time_point time;
};

// The counter and the clock at one moment: of several tries, the one that was least interrupted.
Reading read_both() {
  Reading best{};
  auto shortest = Clock::duration::max();
  for (int attempt = 0; attempt < 16; ++attempt) {
    const auto before = Clock::now();
    const u_int64_t counts = MOSAL_get_time_counter();
    const auto taken = Clock::now() - before;
    if (taken < shortest) {
      shortest = taken;
      best = {counts, before + taken / 2};
    }
  }
  return best;
}

u_int64_t measure_counts_per_second() {
  const Reading first = read_both();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const Reading last = read_both();
  const std::chrono::duration<double> elapsed = last.time - first.time;
  return static_cast<u_int64_t>(static_cast<double>(last.counts - first.counts) / elapsed.count());
}

}  // namespace
}  // namespace vapi

u_int64_t MOSAL_get_counts_per_sec() {
  static const u_int64_t kRate = vapi::measure_counts_per_second();
  return kRate;
}

// There is no device file to open or close, so what these three promise always holds.
void MOSAL_user_lib_init() {}
call_result_t mosal_ioctl_open() { return MT_OK; }
call_result_t mosal_ioctl_close() { return MT_OK; }
