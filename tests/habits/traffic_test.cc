// How old programs post, poll and wait.
#include <pthread.h>

#include <future>

#include "tests/support/events.h"
#include "tests/support/hca.h"
#include "tests/support/peer.h"

namespace tests {
namespace {

using TrafficHabit = VapiTest;

TEST_F(TrafficHabit, RunsASendQueueOfNineAtItsLimit) {
  const auto [a, b] = connected_pair({.send_depth = 9});
  const Remote nowhere = buffer(1).remote();
  const auto post = [&qp = a, nowhere](VAPI_wr_id_t id) {
    return qp.send(
        {.id = id, .opcode = VAPI_RDMA_WRITE, .remote = nowhere, .signalled = id % 3 == 2});
  };
  VAPI_wr_id_t posted = 0;
  for (u_int32_t credits = a.cap.max_oust_wr_sq; posted < 900;) {
    for (; credits > 0; --credits) ASSERT_OK(post(posted++));
    credits = a.send_cq.expect(posted - 7).free_res_count;
    ASSERT_EQ(credits, 3U);
  }
}

TEST_F(TrafficHabit, SignalsOneSendIn500ToASmallCq) {
  const Cq cq = create_cq(1024);
  const auto [a, b] =
      connected_pair({.send_depth = 5000, .receive_depth = 5000, .cq = cq}, {.send_depth = 5000});
  for (VAPI_wr_id_t id = 1; id <= 5000; ++id)
    must(a.receive({.id = id, .signalled = id % 500 == 0}));
  for (VAPI_wr_id_t id = 1; id <= 5000; ++id) must(b.send({.id = id, .signalled = id == 5000}));
  b.send_cq.expect(5000);
  const Remote nowhere = buffer(1).remote();
  for (VAPI_wr_id_t id = 5001; id <= 10000; ++id) {
    must(a.send(
        {.id = id, .opcode = VAPI_RDMA_WRITE, .remote = nowhere, .signalled = id % 500 == 0}));
  }
  for (VAPI_wr_id_t id = 500; id <= 10000; id += 500) EXPECT_EQ(cq.expect(id).free_res_count, 500U);
  EXPECT_TRUE(cq.stays_empty());
}

TEST(TwoProcessHabit, PollsAFooterOrAFlagAtEachEnd) {
  constexpr std::size_t kSlot = 9001;
  const unsigned rounds = on_device("rxe") ? 20 : 300;
  // Each side waits for the footer, checks the rest and answers in the same way.
  const auto play = [&](const Channel& other, bool starts) {
    Hca side;
    const Qp qp = side.create_qp();
    const Region out = side.buffer(kSlot), in = side.buffer(kSlot);
    qp.connect(other.exchange(qp.address));
    const Remote slot = other.exchange(in.remote());
    for (unsigned round = 0; round < 2 * rounds; ++round) {
      if ((round % 2 == 0) == starts) {
        out.fill(round);
        must(qp.send(
            {.opcode = VAPI_RDMA_WRITE, .entries = out.all(), .remote = slot, .signalled = false}));
      } else {
        ASSERT_TRUE(eventually([&] { return in.watch(kSlot - 1) != 0; }));
        ASSERT_TRUE(in.holds(round, kSlot));
        in.bytes.back() = 0;
      }
    }
    other.meet();
  };
  Peer peer([&](const Channel& parent) { play(parent, false); });
  play(peer, true);
  EXPECT_TRUE(peer.succeeds());
}

TEST_F(TrafficHabit, AnnouncesAWriteWithASend) {
  const u_int32_t count = on_device("rxe") ? 1000 : 20000;
  const auto [a, b] = connected_pair({.send_depth = 2 * count, .receive_depth = count});
  const Region from = filled_buffer(count, 1), to = buffer(count);
  for (u_int32_t i = 0; i < count; ++i) {
    must(a.send({.opcode = VAPI_RDMA_WRITE,
                 .entries = {from.entry(i, 1)},
                 .remote = to.remote(i),
                 .signalled = false}));
    must(a.send({.signalled = false}));
  }
  EXPECT_EQ(to.watch(1), 0);
  for (u_int32_t i = 0; i < count; ++i) must(b.receive({.id = i}));
  for (u_int32_t i = 0; i < count; ++i) {
    b.receive_cq.expect(i);
    ASSERT_EQ(to.watch(i), from.bytes[i]);
  }
}

TEST_F(TrafficHabit, CarriesHostIntegersAsImmediateDataAndTestsTheFlag) {
  const auto [a, b] = connected_pair();
  const VAPI_wc_desc_t tagged =
      deliver(a, b, {.opcode = VAPI_SEND_WITH_IMM, .immediate = 0x12345678});
  EXPECT_EQ(tagged.imm_data_valid, TRUE);
  EXPECT_EQ(tagged.imm_data, 0x12345678U);
  EXPECT_EQ(deliver(a, b).imm_data_valid, FALSE);
}

TEST_F(TrafficHabit, PollsPostsAndRearmsInHandlersWhileTheMainThreadPosts) {
  constexpr VAPI_wr_id_t kMessages = 500;
  const QpShape shape{.send_depth = 2 * kMessages, .receive_depth = kMessages};
  const std::pair<Qp, Qp> links[] = {connected_pair(shape), connected_pair(shape)};
  for (const auto& [client, server] : links) {
    const auto arm = [qp = server] {
      EXPECT_OK(VAPI_req_comp_notif(qp.hca, qp.receive_cq.handle, VAPI_NEXT_COMP));
    };
    on_completion(*this, server.receive_cq, [qp = server, arm] {
      arm();
      while (const auto request = qp.receive_cq.poll()) {
        EXPECT_OK(qp.receive());
        EXPECT_OK(qp.send({.opcode = VAPI_SEND_WITH_IMM, .immediate = request->imm_data + 1}));
      }
    });
    must(server.receive_list(std::vector<Receive>(4)));
    arm();
  }
  const Remote nowhere = buffer(1).remote();
  for (u_int32_t i = 0; i < kMessages; ++i) {
    for (const auto& [client, server] : links) {
      must(client.receive({.id = i}));
      must(client.send({.opcode = VAPI_SEND_WITH_IMM, .immediate = i}));
      must(server.send({.opcode = VAPI_RDMA_WRITE, .remote = nowhere}));
    }
  }
  for (const auto& [client, server] : links) {
    for (u_int32_t i = 0; i < kMessages; ++i)
      ASSERT_EQ(client.receive_cq.expect(i).imm_data, i + 1);
    // No call may be left that would find its CQ gone.
    must(EVAPI_clear_comp_eventh(hca, server.receive_cq.handle));
  }
  const auto& last = on_completion(*this, links[0].first.send_cq);
  must(VAPI_req_comp_notif(hca, links[0].first.send_cq.handle, VAPI_NEXT_COMP));
  EXPECT_TRUE(eventually([&] { return last == 1; }));
}

VAPI_ret_t block_for_ever(const Cq& cq) {
  static VAPI_wc_desc_t completion;  // ASan cannot clean up a cancelled thread's stack.
  return EVAPI_poll_cq_block(cq.hca, cq.handle, 0, &completion);
}

TEST_F(TrafficHabit, BlocksForEverUntilAnotherThreadUnblocks) {
  const Cq cq = create_cq();
  set_handler(cq, EVAPI_POLL_CQ_UNBLOCK_HANDLER);
  auto result = std::async(std::launch::async, block_for_ever, cq);
  EXPECT_EQ(result.wait_for(kQuietTime), std::future_status::timeout);
  EXPECT_OK(EVAPI_poll_cq_unblock(hca, cq.handle));
  EXPECT_RET(result.get(), VAPI_CQ_EMPTY);
}

TEST_F(TrafficHabit, BlocksForEverUntilAnotherThreadCancelsIt) {
  auto [a, b] = connected_pair();
  set_handler(b.receive_cq, EVAPI_POLL_CQ_UNBLOCK_HANDLER);
  const auto sleep = [](void* cq) -> void* {
    block_for_ever(*static_cast<const Cq*>(cq));
    return nullptr;
  };
  pthread_t sleeper;
  ASSERT_EQ(pthread_create(&sleeper, nullptr, sleep, &b.receive_cq), 0);
  std::this_thread::sleep_for(kQuietTime);
  pthread_cancel(sleeper);
  void* outcome = nullptr;
  pthread_join(sleeper, &outcome);
  EXPECT_EQ(outcome, PTHREAD_CANCELED);
  ASSERT_OK(b.receive());
  ASSERT_OK(a.send());
  EXPECT_OK(block_for_ever(b.receive_cq));
}

TEST_F(TrafficHabit, PeeksAsItsMainWaitAndAtExit) {
  const auto [a, b] = connected_pair({.send_depth = 300, .receive_depth = 300});
  for (VAPI_wr_id_t id = 1; id <= 300; ++id) {
    must(b.receive({.id = id, .signalled = id == 300}));
    must(a.send({.id = id, .signalled = id == 300}));
  }
  for (const Cq& cq : {a.send_cq, b.receive_cq}) {
    cq.await(1);
    EXPECT_RET(EVAPI_peek_cq(hca, cq.handle, 2), VAPI_CQ_EMPTY);
    EXPECT_EQ(cq.poll().value().id, 300U);
    EXPECT_RET(EVAPI_peek_cq(hca, cq.handle, 1), VAPI_CQ_EMPTY);
  }
}

#ifndef VAPI_FEATURE_SRQ
#error "Programs use shared receive queues only if this is defined."
#endif

TEST_F(TrafficHabit, PostsListsAndUsesAnSrqSinceTheMacroIsDefined) {
  if (refuses_srq()) return;
  const Srq srq = create_srq(8);
  const auto [a, b] = connected_pair({}, {.srq = srq});
  VAPI_rr_desc_t receives[] = {Receive{.id = 1}.descriptor(), Receive{.id = 2}.descriptor()};
  ASSERT_OK(VAPI_post_srq(hca, srq.handle, 2, receives, nullptr));
  ASSERT_OK(a.send_list({{}, {}}));
  b.receive_cq.expect(1);
  b.receive_cq.expect(2);
}

}  // namespace
}  // namespace tests
