#include "tools/pingpong.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <sched.h>

#include <bit>
#include <climits>
#include <cstdlib>

namespace tools {
namespace {

constexpr char kHcaPrefix[] = "InfiniHost";

}  // namespace

void PingPongOptions::add_to(CommandLine& line, int least_size) {
  line.add_number('p', "port", "TCP port of the handshake", tcp_port, 1, UINT16_MAX);
  line.add_text('d', "ib-dev", "NAME", "an HCA (default InfiniHost0) or a real device", device);
  line.add_number('i', "ib-port", "port of that real device (default: its best)", device_port, 1,
                  UINT8_MAX);
  line.add_number('s', "size", "bytes in a message", size, least_size, 1 << 30);
  line.add_number('m', "mtu", "path MTU", mtu, 256, 4096);
  line.add_number('r', "rx-depth", "receives to keep posted", receive_depth, 1, 200'000);
  line.add_number('n', "iters", "exchanges", iterations, 1, INT_MAX);
  line.add_number('l', "sl", "service level", service_level, 0, 15);
  line.add_number(0, "timeout", "seconds of silence that mean a dead peer", timeout_seconds, 1,
                  86'400);
}

void PingPongOptions::parse(const CommandLine& command_line, int argc, char** argv) {
  for (const char* host : command_line.parse(argc, argv, 1)) server = host;
  if (!std::has_single_bit<unsigned>(mtu)) fail("--mtu takes 256, 512, 1024, 2048 or 4096");

  absl::string_view index = device;
  if (device.empty() ||
      (absl::ConsumePrefix(&index, kHcaPrefix) && absl::SimpleAtoi(index, &hca_index))) {
    if (device_port > 1) fail("an HCA has only port 1; with -i, give -d a real device's name");
    return;
  }
  const std::string port = device_port != 0 ? ":" + std::to_string(device_port) : "";
  setenv("VAPI_DEVICE", (device + port).c_str(), 1);
}

std::string PingPongOptions::hca_name() const { return kHcaPrefix + std::to_string(hca_index); }

int PingPongOptions::mtu_code() const { return std::countr_zero<unsigned>(mtu / 128); }

void Watch::note_empty_poll() {
  constexpr int kPollsBetweenLooks = 4096;
  if (++empty_polls_ % kPollsBetweenLooks != 0) return;
  if (empty_polls_ == kPollsBetweenLooks) silent_since_ = Clock::now();
  if (Clock::now() - silent_since_ > std::chrono::seconds(options_.timeout_seconds)) give_up();
  sched_yield();  // The peer may need this processor.
}

void Watch::give_up() const {
  fail(
      "nothing has arrived for %d s: the peer has died, or a message was lost (--timeout waits "
      "longer)",
      options_.timeout_seconds);
}

void Watch::print_bandwidth() const {
  const std::int64_t bytes = std::int64_t{2} * options_.size * options_.iterations;
  absl::PrintF("%d bytes in %.2f seconds = %.2f Mbit/sec\n", bytes, seconds_,
               bytes * 8e-6 / seconds_);
}

void Watch::print_latency() const {
  absl::PrintF("%d iters in %.2f seconds = %.2f usec/iter\n", options_.iterations, seconds_,
               seconds_ * 1e6 / options_.iterations);
}

}  // namespace tools
