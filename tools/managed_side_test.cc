#include "tools/managed_side.h"

#include <gtest/gtest.h>

#include "tests/support/wait.h"

namespace tools {
namespace {

constexpr int kChain = 100;

class ManagedSideTest : public testing::Test {
 protected:
  ManagedSideTest() {
    server_.connect(client_.address());
    client_.connect(server_.address());
  }

  static PingPongOptions options_with(const char* server) {
    PingPongOptions options;
    options.server = server;
    options.receive_depth = kChain;
    return options;
  }

  static auto has_received(ManagedSide& side, int count) {
    return [&side, count] {
      side.poll();
      return side.received() >= count;
    };
  }

  ManagedSide server_{options_with("")};
  ManagedSide client_{options_with("localhost")};
};

TEST_F(ManagedSideTest, AHeldSendLeavesOnlyWhenItsWaitIsMet) {
  server_.post_exchange();
  server_.post_exchange();
  EXPECT_TRUE(tests::never([&] { return server_.poll(); }));

  client_.post_exchange();
  ASSERT_TRUE(tests::eventually(has_received(client_, 1)));
  EXPECT_EQ(server_.management().run(), 2U);  // The second wait, and the enable behind it.

  client_.post_exchange();
  ASSERT_TRUE(tests::eventually(has_received(client_, 2)));
  EXPECT_EQ(server_.management().run(), 0U);
}

TEST_F(ManagedSideTest, AChainOfRepliesRunsWithNoCallFromTheServer) {
  for (int i = 0; i < kChain; ++i) server_.post_exchange();
  for (int i = 0; i < kChain; ++i) client_.post_exchange();
  ASSERT_TRUE(tests::eventually(has_received(client_, kChain)));
  server_.poll();
  EXPECT_EQ(server_.received(), kChain);
}

}  // namespace
}  // namespace tools
