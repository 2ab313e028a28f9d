// The cross-channel ping-pong: each reply is posted ahead, and leaves when its message has arrived.
#include <algorithm>

#include "tools/managed_side.h"

namespace tools {
namespace {

void play(const PingPongOptions& options) {
  ManagedSide side(options);
  std::int64_t posted = 0;
  const auto finished = [&] { return std::min(side.sent(), side.received()); };
  const auto post_ahead = [&] {
    const auto goal =
        std::min<std::int64_t>(finished() + options.receive_depth, options.iterations);
    for (; posted < goal; ++posted) side.post_exchange();
  };

  shake_hands(options, side.address(), [&](const Endpoint& remote) {
    side.connect(remote);
    if (!options.is_client()) post_ahead();
  });
  Watch watch(options);
  while (finished() < options.iterations) {
    post_ahead();
    side.management().run();
    if (side.poll()) {
      watch.note_completion();
    } else {
      watch.note_empty_poll();
    }
  }
  watch.stop();
  watch.print_bandwidth();
}

}  // namespace
}  // namespace tools

int main(int argc, char** argv) {
  return tools::run([&] {
    tools::CommandLine line(
        "[HOST]",
        "Bounces messages whose replies are posted ahead and held until a message "
        "arrives.\nWithout HOST it is the server, which must start first.");
    tools::PingPongOptions options;
    options.add_to(line, 16);
    options.parse(line, argc, argv);
    try {
      tools::play(options);
    } catch (const verbs_backend::Failure& failure) {
      failure.explain("setting up");
      tools::fail("cannot set up the connection");
    }
    return EXIT_SUCCESS;
  });
}
