// What the posting calls accept, and queues that are deeper than the device's.
#include "tests/support/hca.h"

namespace tests {
namespace {

using Posting = VapiTest;

TEST_F(Posting, ChecksOpcodeThenStateThenEntriesThenRoom) {
  const Qp qp = create_qp({.send_depth = 2});
  const Qp silent = create_qp();
  silent.connect(qp.address);
  const Entries too_many(qp.cap.max_sg_size_sq + 1, buffer(1).entry(0, 1));
  EXPECT_RET(qp.send({.opcode = VAPI_RECEIVE, .entries = too_many}), VAPI_EINVAL_OP);
  EXPECT_RET(qp.send({.entries = too_many}), VAPI_EINVAL_QP_STATE);
  qp.connect(silent.address);
  ASSERT_OK(qp.send_list({{}, {}}));
  EXPECT_RET(qp.send({.entries = too_many}), VAPI_EINVAL_SG_NUM);
  EXPECT_RET(qp.send(), VAPI_E2BIG_WR_NUM);
  EXPECT_RET(qp.send_list({{.entries = too_many}}), VAPI_E2BIG_WR_NUM);
  EXPECT_RET(qp.receive({.entries = Entries(qp.cap.max_sg_size_rq + 1, too_many[0])}),
             VAPI_EINVAL_SG_NUM);
}

TEST_F(Posting, EachQueueTakesOnlyItsOpcodes) {
  const Qp rc = connected_pair().first;
  VAPI_rr_desc_t receive = Receive{}.descriptor();
  receive.opcode = VAPI_SEND;
  EXPECT_RET(VAPI_post_rr(hca, rc.handle, &receive), VAPI_EINVAL_OP);
  VAPI_sr_desc_t send = Send{}.descriptor();
  std::memset(&send.opcode, kJunkByte, sizeof send.opcode);
  EXPECT_RET(VAPI_post_sr(hca, rc.handle, &send), VAPI_EINVAL_OP);
  EXPECT_RET(rc.send_inline({.opcode = VAPI_RDMA_READ}), VAPI_EINVAL_OP);

  const Qp ud = connected_pair({.transport = VAPI_TS_UD}).first;
  for (const auto opcode :
       {VAPI_RDMA_WRITE, VAPI_RDMA_WRITE_WITH_IMM, VAPI_RDMA_READ, VAPI_ATOMIC_FETCH_AND_ADD}) {
    EXPECT_RET(ud.send({.opcode = opcode, .to = destination(ud.address)}), VAPI_EINVAL_OP);
  }
  if (refuses_uc()) return;
  const Qp uc = connected_pair({.transport = VAPI_TS_UC}).first;
  for (const auto opcode : {VAPI_RDMA_READ, VAPI_ATOMIC_CMP_AND_SWP, VAPI_ATOMIC_FETCH_AND_ADD}) {
    EXPECT_RET(uc.send({.opcode = opcode}), VAPI_EINVAL_OP);
  }
}

TEST_F(Posting, ReceivesStartInInitAndSendsInRts) {
  const Qp qp = create_qp();
  EXPECT_RET(qp.receive(), VAPI_EINVAL_QP_STATE);
  for (const VAPI_qp_state_t state : {VAPI_INIT, VAPI_RTR, VAPI_RTS}) {
    EXPECT_RET(qp.send(), VAPI_EINVAL_QP_STATE);
    ASSERT_OK(qp.move_to(state, qp.address));
    EXPECT_OK(qp.receive({.id = state}));
  }
  EXPECT_OK(qp.send());
  qp.receive_cq.expect(VAPI_INIT);
}

TEST_F(Posting, InTheErrorStateRequestsAreTakenAndFlushed) {
  const Qp qp = create_qp();
  ASSERT_OK(qp.move_to(VAPI_ERR));
  ASSERT_OK(qp.send({.id = 1, .signalled = false}));
  ASSERT_OK(qp.receive({.id = 2, .signalled = false}));
  qp.send_cq.expect(1, VAPI_WR_FLUSH_ERR);
  qp.receive_cq.expect(2, VAPI_WR_FLUSH_ERR);
}

TEST_F(Posting, ASlotIsFreeOnceItsCompletionIsPolled) {
  const auto [a, b] = connected_pair({.send_depth = 2, .receive_depth = 2});
  ASSERT_OK(b.receive_list({{}, {}}));
  ASSERT_OK(a.send_list({{}, {}}));
  a.send_cq.await(2);
  b.receive_cq.await(2);
  EXPECT_RET(a.send(), VAPI_E2BIG_WR_NUM);
  EXPECT_RET(b.receive(), VAPI_E2BIG_WR_NUM);
  a.send_cq.next();
  b.receive_cq.next();
  EXPECT_OK(b.receive());
  EXPECT_OK(a.send());
  EXPECT_RET(a.send(), VAPI_E2BIG_WR_NUM);
}

TEST_F(Posting, AListGoesInWholeOrNotAtAll) {
  const auto [a, b] = connected_pair({.send_depth = 3, .receive_depth = 3});
  const Entries too_many(100, buffer(1).entry(0, 1));
  EXPECT_RET(a.send_list({}), VAPI_EINVAL_PARAM);
  EXPECT_RET(b.receive_list({}), VAPI_EINVAL_PARAM);
  EXPECT_RET(b.receive_list({{}, {}, {}, {}}), VAPI_E2BIG_WR_NUM);
  EXPECT_RET(b.receive_list({{}, {.entries = too_many}}), VAPI_EINVAL_SG_NUM);
  ASSERT_OK(b.receive_list({{.id = 1}, {.id = 2}, {.id = 3}}));
  EXPECT_RET(a.send_list({{}, {}, {}, {}}), VAPI_E2BIG_WR_NUM);
  EXPECT_RET(a.send_list({{}, {.entries = too_many}}), VAPI_EINVAL_SG_NUM);
  EXPECT_RET(a.send_list({{}, {.opcode = VAPI_RECEIVE}}), VAPI_EINVAL_OP);
  EXPECT_TRUE(b.receive_cq.stays_empty());
  ASSERT_OK(a.send_list({{.id = 1}, {.id = 2}, {.id = 3}}));
  for (const VAPI_wr_id_t id : {1, 2, 3}) {
    a.send_cq.expect(id);
    b.receive_cq.expect(id);
  }
}

TEST_F(Posting, StrayValuesMeanUnsignalledFencedAndSolicited) {
  const auto [a, b] = connected_pair();
  ASSERT_OK(b.receive_list({{}, {}}));
  auto stray = junk<VAPI_sr_desc_t>();
  stray.opcode = VAPI_SEND;
  stray.sg_lst_len = 0;
  ASSERT_OK(VAPI_post_sr(hca, a.handle, &stray));
  ASSERT_OK(a.send({.id = 1}));
  EXPECT_EQ(a.send_cq.expect(1).free_res_count, 2U);
}

TEST_F(Posting, AQueueThatSignalsAllIgnoresTheRequestsChoice) {
  const auto [a, b] = connected_pair({.signalling = VAPI_SIGNAL_ALL_WR});
  ASSERT_OK(b.receive({.id = 1, .signalled = false}));
  ASSERT_OK(a.send({.id = 2, .signalled = false}));
  b.receive_cq.expect(1);
  a.send_cq.expect(2);
}

TEST_F(Posting, AnUnsignalledReceiveTakesItsDataAndDoesNotComplete) {
  const auto [a, b] = connected_pair();
  const Region from = filled_buffer(64, 1), to = buffer(64);
  ASSERT_OK(b.receive_list({{.id = 1, .entries = to.all(), .signalled = false}, {.id = 2}}));
  ASSERT_OK(a.send({.entries = from.all()}));
  a.send_cq.next();
  EXPECT_TRUE(b.receive_cq.stays_empty());
  ASSERT_OK(a.send());
  EXPECT_EQ(b.receive_cq.expect(2).free_res_count, 2U);
  EXPECT_TRUE(to.holds(1, 64));
}

TEST_F(Posting, EmptyEntriesCarryNothingAndLengthsHave31Bits) {
  const auto [a, b] = connected_pair({.entries = 3});
  const Region from = filled_buffer(16, 1), to = buffer(16);
  const Send send{.entries = {from.entry(0, 0), from.entry(0, 0x80000008), from.entry(8, 0)}};
  EXPECT_EQ(deliver(a, b, send, {to.entry(0, 0), to.entry(0, 0x80000010)}).byte_len, 8U);
  EXPECT_TRUE(to.holds(1, 8));
  EXPECT_TRUE(to.is_zero(8));
}

TEST_F(Posting, InlineDataIsCopiedAtOnceFromAnyNumberOfUnregisteredPieces) {
  const auto [a, b] = connected_pair();
  const u_int32_t most = a.cap.max_inline_data_sq;
  const Region from{0, junk<VAPI_lkey_t>(), 0, memory(most + 1)}, to = buffer(2 * most);
  from.fill(1);
  Entries bytes;
  for (u_int32_t i = 0; i < most; ++i) bytes.push_back(from.entry(i, 1));
  EXPECT_RET(a.send_inline({.entries = from.all()}), VAPI_EINVAL_SG_NUM);
  ASSERT_OK(a.send_inline({.id = 1, .entries = bytes}));
  ASSERT_OK(a.send_inline({.id = 2,
                           .opcode = VAPI_RDMA_WRITE,
                           .entries = from.first(most),
                           .remote = to.remote(most)}));
  from.fill(2);
  ASSERT_OK(b.receive({.entries = to.first(most)}));
  EXPECT_EQ(a.send_cq.expect(1).byte_len, most);
  a.send_cq.expect(2);
  EXPECT_TRUE(to.holds(1, most));
  EXPECT_TRUE(to.holds(1, most, most));
}

TEST_F(Posting, ANullRequestIsAnError) {
  const Qp qp = connected_pair().first;
  EXPECT_RET(VAPI_post_sr(hca, qp.handle, nullptr), VAPI_EINVAL_PARAM);
  EXPECT_RET(VAPI_post_rr(hca, qp.handle, nullptr), VAPI_EINVAL_PARAM);
  EXPECT_RET(VAPI_poll_cq(hca, qp.send_cq.handle, nullptr), VAPI_EINVAL_PARAM);
}

class DeepQueues : public VapiTest {
 protected:
  // More than any modelled NIC holds. Emulation is too slow for that many.
  const u_int32_t depth_ = on_device("rxe") ? 5000 : 40000;
  const QpShape shape_{.send_depth = depth_, .receive_depth = depth_};
};

TEST_F(DeepQueues, HoldExactlyTheirDepthAndKeepTheOrder) {
  const auto [a, b] = connected_pair(shape_);
  for (u_int32_t id = 0; id < depth_; ++id) {
    must(a.send({.id = id, .opcode = VAPI_SEND_WITH_IMM, .immediate = id}));
  }
  EXPECT_RET(a.send(), VAPI_E2BIG_WR_NUM);
  for (u_int32_t id = 0; id < depth_; ++id) must(b.receive({.id = id}));
  EXPECT_RET(b.receive(), VAPI_E2BIG_WR_NUM);
  for (u_int32_t id = 0; id < depth_; ++id) ASSERT_EQ(b.receive_cq.expect(id).imm_data, id);
  for (u_int32_t id = 0; id < depth_; ++id) a.send_cq.expect(id);
}

TEST_F(DeepQueues, AWaitingSendIsDeliveredWhileTheProgramSpinsOnMemory) {
  const auto [a, b] = connected_pair(shape_);
  const Region from = filled_buffer(32, 1), to = buffer(64);
  // The first send waits for a receive, and all the others behind it.
  must(a.send({.signalled = false}));
  for (u_int32_t i = 3; i < depth_; ++i) {
    must(a.send({.opcode = VAPI_RDMA_WRITE, .remote = to.remote(), .signalled = false}));
  }
  must(a.send_inline({.opcode = VAPI_RDMA_WRITE,
                      .entries = from.all(),
                      .remote = to.remote(),
                      .signalled = false}));
  from.fill(2);
  must(a.send({.opcode = VAPI_RDMA_WRITE,
               .entries = from.all(),
               .remote = to.remote(32),
               .signalled = false}));
  must(b.receive());
  ASSERT_TRUE(eventually([&] { return to.watch(63) != 0; }));
  must(a.move_to(VAPI_RESET));  // Orders the reads below after the device's writes.
  EXPECT_TRUE(to.holds(1, 32));
  EXPECT_TRUE(to.holds(2, 32, 32));
}

TEST_F(DeepQueues, AWaitingReceiveIsFilledWhileTheProgramSpinsOnMemory) {
  const auto [a, b] = connected_pair(shape_);
  const Region from = filled_buffer(1, 1), to = buffer(1);
  for (u_int32_t i = 1; i < depth_; ++i) must(b.receive({.signalled = false}));
  must(b.receive({.entries = to.all(), .signalled = false}));
  for (u_int32_t i = 1; i < depth_; ++i) must(a.send({.signalled = false}));
  must(a.send({.entries = from.all(), .signalled = false}));
  EXPECT_TRUE(eventually([&] { return to.watch(0) != 0; }));
}

TEST_F(DeepQueues, AnErrorFlushesEveryRequestInOrder) {
  const Qp qp = connected_pair(shape_, {}).first;
  for (u_int32_t id = 0; id < depth_; ++id) {
    must(qp.send({.id = id, .signalled = id % 3 == 0}));
    must(qp.receive({.id = id, .signalled = id % 3 == 0}));
  }
  ASSERT_OK(qp.move_to(VAPI_ERR));
  for (u_int32_t id = 0; id < depth_; ++id) {
    qp.send_cq.expect(id, VAPI_WR_FLUSH_ERR);
    qp.receive_cq.expect(id, VAPI_WR_FLUSH_ERR);
  }
  EXPECT_TRUE(qp.send_cq.stays_empty());
}

}  // namespace
}  // namespace tests
