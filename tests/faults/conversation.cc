#include "tests/faults/conversation.h"

#include <cstring>

#include "tests/faults/process.h"

namespace tests {
namespace {

constexpr std::size_t kLength = 3000;

// Leaves the pattern at the start of the target, and a count of the rounds after it.
void use_heavily(Hca& side, const Qp& qp, Remote target) {
  const Region from = side.filled_buffer(kLength, 1), back = side.buffer(kLength);
  const Remote counter = {target.address + kLength, target.key};
  for (int round = 0; round < heavy_use(kLength); ++round) {
    std::uint64_t count = 0;
    ASSERT_EQ(perform(qp, {.opcode = VAPI_ATOMIC_FETCH_AND_ADD,
                           .entries = back.first(sizeof count),
                           .remote = counter,
                           .compare_add = 1}),
              VAPI_SUCCESS);
    std::memcpy(&count, back.bytes.data(), sizeof count);
    ASSERT_EQ(count, round);
    ASSERT_EQ(perform(qp, {.opcode = VAPI_RDMA_WRITE, .entries = from.all(), .remote = target}),
              VAPI_SUCCESS);
    ASSERT_EQ(perform(qp, {.opcode = VAPI_RDMA_READ, .entries = back.all(), .remote = target}),
              VAPI_SUCCESS);
    ASSERT_EQ(std::memcmp(back.bytes.data(), from.bytes.data(), kLength), 0);
  }
}

}  // namespace

bool is_all(std::span<const std::uint8_t> bytes, std::uint8_t value) {
  return bytes.empty() ||
         (bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

Qp connect_over(Hca& side, const Channel& other, const QpShape& shape) {
  const Qp qp = side.create_qp(shape);
  qp.connect(other.exchange(qp.address));
  other.meet();
  return qp;
}

VAPI_wc_status_t perform(const Qp& qp, const Send& request) {
  must(qp.send(request));
  return qp.send_cq.next().status;
}

bool converse(Hca& side, const Channel& other) {
  const Qp qp = connect_over(side, other);
  const Region target = side.buffer(2 * kLength), inbox = side.buffer(kLength);
  const Region message = side.filled_buffer(kLength, 2);
  const Remote theirs = other.exchange(target.remote());
  for (int round = 0; round < 2; ++round) {
    must(qp.receive({.entries = inbox.all()}));
    EXPECT_EQ(perform(qp, {.entries = message.all()}), VAPI_SUCCESS);
    qp.receive_cq.expect(0);
    EXPECT_TRUE(inbox.holds(2, kLength));
    if (round == 0) use_heavily(side, qp, theirs);
  }
  EXPECT_TRUE(target.holds(1, kLength));
  other.meet();
  return is_in_shared_pages(target.bytes.data());
}

void converse_alone(Hca& side) {
  const auto [a, b] = side.connected_pair();
  const Region target = side.buffer(2 * kLength), inbox = side.buffer(kLength);
  use_heavily(side, a, target.remote());
  deliver(a, b, {.entries = target.first(kLength)}, inbox.all());
  EXPECT_TRUE(inbox.holds(1, kLength));
}

}  // namespace tests
