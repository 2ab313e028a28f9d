// A peer that is stopped or killed exactly inside a copy, and what is reused after it.
//
// It sends from a page that it cannot read, and its SIGSEGV handler raises the signal. Only a copy
// into shared pages faults in that way, so these tests need them.
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "tests/faults/conversation.h"
#include "tests/faults/process.h"

namespace tests {
namespace {

constexpr std::size_t kLength = 1000;

void* trap_page;

// Sends until the parent's buffer is in shared pages, and then stops inside the next send.
void send_and_stop(const Channel& parent, VAPI_ts_type_t transport) {
  Hca side;
  const Qp qp = connect_over(side, parent, {.transport = transport});
  const Region from = side.filled_buffer(kLength, 1);
  const Send request{.entries = from.all(), .to = side.destination(parent.receive<Address>())};
  while (parent.receive<bool>()) ASSERT_EQ(perform(qp, request), VAPI_SUCCESS);

  trap_page = from.bytes.data();
  mprotect(trap_page, kLength, PROT_NONE);
  std::signal(SIGSEGV, [](int) {
    std::signal(SIGSEGV, SIG_DFL);
    raise(SIGSTOP);
    mprotect(trap_page, kLength, PROT_READ);  // NOLINT(bugprone-signal-handler): a system call.
  });
  EXPECT_EQ(perform(qp, request) == VAPI_SUCCESS, transport == VAPI_TS_UD);

  // A lock left on this list would be written to long after its memory has been unmapped.
  robust_list_head* locks = nullptr;
  std::size_t size = 0;
  ASSERT_EQ(syscall(SYS_get_robust_list, 0, &locks, &size), 0);
  EXPECT_EQ(locks->list.next, &locks->list);
  converse_alone(side);
}

// The receiving side, with its peer stopped inside a send.
struct Receiver : Hca {
  Receiver(Peer& peer, VAPI_ts_type_t transport)
      : qp(connect_over(*this, peer, {.transport = transport})) {
    peer.send(qp.address);
    const auto take_some = [&] {
      for (int i = 0; i < 20; ++i) {
        must(qp.receive({.entries = inbox.all()}));
        peer.send(true);
        qp.receive_cq.expect(0);
        require(!qp.receive_cq.poll(), "a message came twice");
      }
      return is_in_shared_pages(inbox.bytes.data());
    };
    require(eventually(take_some), "the buffer has not moved to shared pages");
    take_some();  // Now the peer has mapped them.
    must(qp.receive({.id = 1, .entries = inbox.all()}));
    peer.send(false);
    int status = 0;
    waitpid(peer.pid(), &status, WUNTRACED);
    require(WIFSTOPPED(status), "the peer did not stop");
  }

  const Region inbox = buffer(VAPI_GRH_LEN + kLength);
  const Qp qp;
};

class Interrupted : public testing::Test {
 protected:
  void SetUp() override {
    if (!shared_pages_expected()) GTEST_SKIP() << "no page is shared in this configuration";
  }

  static Peer sender(VAPI_ts_type_t transport) {
    return Peer([=](const Channel& parent) { send_and_stop(parent, transport); });
  }
  static void resume(Peer& peer) {
    kill(peer.pid(), SIGCONT);
    EXPECT_TRUE(peer.succeeds());
  }
};

TEST_F(Interrupted, ASenderThatWakesDoesNotDisturbTheQpsNextConnection) {
  Peer peer = sender(VAPI_TS_RC);
  Receiver side(peer, VAPI_TS_RC);
  const Qp next = side.create_qp();
  ASSERT_OK(side.qp.move_to(VAPI_RESET));
  side.qp.connect(next.address);
  next.connect(side.qp.address);
  std::ranges::fill(side.inbox.bytes, 0);
  ASSERT_OK(side.qp.receive({.id = 2, .entries = side.inbox.all()}));

  resume(peer);
  EXPECT_TRUE(side.inbox.is_zero());
  EXPECT_EQ(perform(next, {}), VAPI_SUCCESS);
  side.qp.receive_cq.expect(2);
  deliver(next, side.qp);
}

TEST_F(Interrupted, ASenderWakesUnharmedThoughTheQueueThatItHadLockedIsGone) {
  Peer peer = sender(VAPI_TS_UD);
  { const Receiver closed_at_once(peer, VAPI_TS_UD); }
  resume(peer);
}

TEST_F(Interrupted, TheReceiveOfAKilledSenderGoesToTheNext) {
  Peer peer = sender(VAPI_TS_UD);
  Receiver side(peer, VAPI_TS_UD);
  const Qp next = side.create_qp({.transport = VAPI_TS_UD});
  next.connect();
  ASSERT_OK(next.send(
      {.entries = side.filled_buffer(kLength, 2).all(), .to = side.destination(side.qp.address)}));
  peer.kill();
  EXPECT_EQ(side.qp.receive_cq.expect(1).remote_node_addr.qp_ety.qp, next.address.qp);
  EXPECT_TRUE(side.inbox.holds(2, kLength, VAPI_GRH_LEN));
}

TEST_F(Interrupted, AKilledSenderCostsNoQpNumber) {
  Peer peer = sender(VAPI_TS_RC);
  Receiver side(peer, VAPI_TS_RC);
  kill(peer.pid(), SIGKILL);
  ASSERT_OK(VAPI_destroy_qp(side.hca, side.qp.handle));
  bool reused = false;
  for (int i = 0; i < 200 && !reused; ++i)
    reused = Hca().create_qp().address.qp == side.qp.address.qp;
  EXPECT_TRUE(reused);
}

}  // namespace
}  // namespace tests
