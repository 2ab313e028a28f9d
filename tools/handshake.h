// The exchange over TCP by which two ping-pong programs learn each other's address.
//
// The client sends "LID:QPN:PSN" in hexadecimal, with ":GID" for libibverbs' examples, and a NUL.
// The server connects its QP and answers likewise. The client then sends "done" and a NUL.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>

#include "tools/pingpong.h"

namespace tools {

struct Endpoint {
  using Gid = std::array<std::uint8_t, 16>;

  // With a random first PSN.
  static Endpoint make(std::uint16_t lid, std::uint32_t qp_number);

  std::uint16_t lid = 0;
  std::uint32_t qp_number = 0;
  std::uint32_t psn = 0;
  std::optional<Gid> gid;  // Both sides have one, be it zero, or neither has.
};

// Prints both addresses. `connect` is called with the peer's, before the peer may send.
void shake_hands(const PingPongOptions& options, const Endpoint& local,
                 const std::function<void(const Endpoint& remote)>& connect);

}  // namespace tools
