// A user's program on the shipped libraries, which a memory checker must find nothing wrong with.
#include "tests/faults/conversation.h"
#include "tests/support/events.h"

namespace tests {
namespace {

TEST(CheckedProgram, TalksToAnotherProcess) {
  Peer peer([](const Channel& parent) {
    Hca side;
    converse(side, parent);
  });
  Hca side;
  converse(side, peer);
  EXPECT_TRUE(peer.succeeds());
}

TEST(CheckedProgram, ReceivesIntoTheHeapAndIsToldByAHandler) {
  constexpr std::size_t kLength = 100;
  std::vector<std::uint8_t> block(kLength);
  Hca side;
  EventLog::start(side);
  const Region inbox = side.register_region(side.region_request(block));
  const auto pair = side.connected_pair({.send_depth = 50'000});
  const Cq cq = pair.second.receive_cq;
  const std::atomic<int>& calls = on_completion(side, cq, [=] {
    cq.expect(1);
    EXPECT_TRUE(inbox.holds(1, kLength));
  });
  ASSERT_OK(VAPI_req_comp_notif(side.hca, cq.handle, VAPI_NEXT_COMP));
  ASSERT_OK(pair.first.send({.entries = side.filled_buffer(kLength, 1).all()}));
  ASSERT_OK(pair.second.receive({.id = 1, .entries = inbox.all()}));
  EXPECT_TRUE(eventually([&] { return calls == 1; }));
}

}  // namespace
}  // namespace tests
