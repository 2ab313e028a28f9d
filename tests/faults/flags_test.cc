// Programs spin on a message's last byte and then overwrite the message at once. So that byte must
// never be visible before the others, and no byte may be written a second time.
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstring>

#include "tests/faults/conversation.h"
#include "tests/faults/process.h"

namespace tests {
namespace {

constexpr unsigned kSizeBits = 13;
constexpr std::size_t kSlotBytes = (1 << kSizeBits) + 64;
constexpr std::uint64_t kSlots = 128;

// Both sides draw the same messages from the same seed.
struct Message {
  Message(Random& random, std::uint64_t number)
      : offset(number % kSlots * kSlotBytes + random.below(64)),
        length(random.magnitude(kSizeBits)),
        source(random.below(256)) {}

  const std::size_t offset;
  const std::size_t length;
  const std::size_t source;
};

// Spins, to look at the very moment of arrival, but lets a partner on the same processor run.
template <typename Condition>
void spin_until(Condition holds) {
  for (int round = 0; round < 200; ++round) {
    for (int spins = 0; spins < 500; ++spins) {
      if (holds()) return std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    sched_yield();
  }
  require(eventually(holds), "the other side is silent");
}

void write_messages(const Channel& parent, std::uint64_t count) {
  Hca side;
  const Qp qp = connect_over(side, parent);
  const Region pattern = side.filled_buffer(kSlotBytes + 256, 1), credit = side.buffer(1);
  const Remote slots = parent.exchange(credit.remote());
  const volatile std::uint8_t& taken = credit.bytes[0];

  VAPI_sg_lst_entry_t entry;
  VAPI_sr_desc_t request =
      Send{.opcode = VAPI_RDMA_WRITE, .remote = slots, .signalled = false}.descriptor();
  request.sg_lst_p = &entry;
  request.sg_lst_len = 1;
  Random random(1);
  for (std::uint64_t number = 0; number < count; ++number) {
    const Message message(random, number);
    spin_until([&] { return static_cast<std::uint8_t>(number - taken) < kSlots; });
    entry = pattern.entry(message.source, message.length);
    request.remote_addr = slots.address + message.offset;
    // While the reader moves its pages, writes wait, and more may be in flight than the queue
    // holds.
    VAPI_ret_t result = VAPI_OK;
    spin_until([&] {
      result = VAPI_post_sr(side.hca, qp.handle, &request);
      return result != VAPI_E2BIG_WR_NUM;
    });
    must(result);
  }
  parent.meet();
}

TEST(Flags, ComeAfterTheirMessageAndOnlyOnce) {
  const std::uint64_t count =
      repetitions(100'000, shared_pages_expected() ? 100'000'000 : 10'000'000);
  Peer peer([=](const Channel& parent) { write_messages(parent, count); });
  Hca side;
  const Qp qp = connect_over(side, peer);
  const Region slots = side.buffer(kSlots * kSlotBytes), taken = side.buffer(1);
  const Region pattern = side.filled_buffer(kSlotBytes + 256, 1);
  const Send credit{
      .opcode = VAPI_RDMA_WRITE, .entries = taken.all(), .remote = peer.exchange(slots.remote())};

  // A byte that is written again after it has been cleared is found before its slot is given back.
  const std::vector<std::uint8_t> zeros(kSlotBytes);
  std::vector<std::span<std::uint8_t>> cleared;
  Random random(1);
  for (std::uint64_t number = 0; number < count; ++number) {
    const Message message(random, number);
    const auto bytes = slots.bytes.subspan(message.offset, message.length);
    const volatile std::uint8_t& flag = bytes.back();
    spin_until([&] { return flag != 0; });
    const std::size_t near = std::min<std::size_t>(message.length, 192);
    const std::uint8_t* const expected = &pattern.bytes[message.source];
    const bool whole =
        std::memcmp(&bytes[bytes.size() - near], expected + bytes.size() - near, near) == 0 &&
        std::memcmp(bytes.data(), expected, bytes.size()) == 0;
    ASSERT_TRUE(whole) << "message " << number << " of " << message.length << " bytes";
    std::memset(bytes.data(), 0, bytes.size());
    cleared.push_back(bytes);

    // The newest slot is held back, since its write may not be over.
    if (cleared.size() <= kSlots / 4) continue;
    for (const auto& earlier : std::span(cleared).first(kSlots / 4)) {
      ASSERT_EQ(std::memcmp(earlier.data(), zeros.data(), earlier.size()), 0) << number;
    }
    cleared = {bytes};
    taken.bytes[0] = number;
    ASSERT_EQ(perform(qp, credit), VAPI_SUCCESS);
  }
  EXPECT_EQ(is_in_shared_pages(slots.bytes.data()), shared_pages_expected());
  peer.meet();
  EXPECT_TRUE(peer.succeeds());
  EXPECT_TRUE(slots.is_zero());
}

}  // namespace
}  // namespace tests
