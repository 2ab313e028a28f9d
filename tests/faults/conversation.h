// Traffic for tests whose subject is what goes on around it.
#pragma once

#include <cstdint>
#include <random>

#include "tests/support/hca.h"
#include "tests/support/peer.h"

namespace tests {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t below(std::uint64_t bound) { return engine_() % bound; }
  // From 1 to 2^bits, with each order of magnitude as likely as any other.
  std::uint64_t magnitude(unsigned bits) { return 1 + below(std::uint64_t{2} << below(bits)); }

 private:
  std::mt19937_64 engine_;
};

bool is_all(std::span<const std::uint8_t> bytes, std::uint8_t value);

// Twice what it takes for the embedded device to move a region of this size to shared pages.
inline int heavy_use(std::size_t bytes) { return 300 + bytes / 400; }

// An RC QP, connected to the one that the other process makes with the same call.
Qp connect_over(Hca& side, const Channel& other, const QpShape& shape = {});

// Posts a request, waits for it and gives its status.
VAPI_wc_status_t perform(const Qp& qp, const Send& request);

// Both ends call this. Each sends, writes, reads and adds, in light and then in heavy use, and
// checks what it gets. Returns whether this end's memory has moved to shared pages.
bool converse(Hca& side, const Channel& other);

// The same within one process.
void converse_alone(Hca& side);

}  // namespace tests
