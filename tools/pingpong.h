// What the ping-pong tools share: the options and result lines of ibv_rc_pingpong, and patience.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "tools/command_line.h"

namespace tools {

struct PingPongOptions {
  void add_to(CommandLine& command_line, int least_size);

  // Reads the command line. A real device named by -d becomes the only HCA, through VAPI_DEVICE.
  void parse(const CommandLine& command_line, int argc, char** argv);

  bool is_client() const { return !server.empty(); }
  std::string hca_name() const;
  // As verbs and VAPI both number it.
  int mtu_code() const;

  std::string server;
  int tcp_port = 18515;
  std::string device;
  int device_port = 0;
  int size = 4096;
  int mtu = 1024;
  int receive_depth = 500;
  int iterations = 1000;
  int service_level = 0;
  int timeout_seconds = 10;
  int hca_index = 0;
};

// Times a run, and ends it when the peer falls silent: nothing else tells a side that only waits
// to receive that its peer has died.
class Watch {
 public:
  explicit Watch(const PingPongOptions& options) : options_(options) {}

  void note_completion() { empty_polls_ = 0; }
  void note_empty_poll();
  [[noreturn]] void give_up() const;

  void stop() { seconds_ = std::chrono::duration<double>(Clock::now() - start_).count(); }
  void print_bandwidth() const;
  void print_latency() const;

 private:
  using Clock = std::chrono::steady_clock;

  const PingPongOptions& options_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point silent_since_;
  std::uint64_t empty_polls_ = 0;
  double seconds_ = 0;
};

}  // namespace tools
