// What NetPIPE, osmtest and ParaStation's psib rely on. Each test is named for one habit.
#include "tests/support/events.h"
#include "tests/support/hca.h"

namespace tests {
namespace {

// More than a queue of NetPIPE's holds. Emulation is too slow for that many.
u_int32_t long_trial() { return on_device("rxe") ? 3000 : 60000; }

// The retry budgets of a lossless fabric.
void connect_impatiently(const Qp& qp, Address peer, VAPI_timeout_t timeout,
                         IB_rnr_nak_timer_code_t rnr_timer) {
  must(qp.move_to(VAPI_INIT));
  Transition step = transition(VAPI_TS_RC, VAPI_RTR, peer);
  step.attr.min_rnr_timer = rnr_timer;
  must(qp.modify(step));
  step = transition(VAPI_TS_RC, VAPI_RTS);
  step.attr.timeout = timeout;
  step.attr.retry_count = step.attr.rnr_retry = 1;
  must(qp.modify(step));
}

class NetPipe : public VapiTest {
 protected:
  NetPipe() {
    connect_impatiently(a_, b_.address, 31, IB_RNR_NAK_TIMER_0_06);
    connect_impatiently(b_, a_.address, 31, IB_RNR_NAK_TIMER_0_06);
  }

  const Qp a_ = create_qp({.send_depth = 50000, .receive_depth = 50000});
  const Qp b_ = create_qp({.send_depth = 50000, .receive_depth = 50000});
};

TEST_F(NetPipe, SignalsOnlyTheEmptyMessageThatEndsATrial) {
  const Region from = filled_buffer(3, 1), to = buffer(4);
  for (u_int32_t i = 0; i < long_trial(); ++i) {
    must(b_.receive({.entries = {to.entry(1, 3)}, .signalled = false}));
    must(a_.send({.entries = from.all(), .signalled = false}));
    ASSERT_TRUE(eventually([&] { return to.watch(3) != 0; }));
    to.bytes[3] = 0;
  }
  EXPECT_EQ(deliver(a_, b_, {.id = 1}).byte_len, 0U);
  EXPECT_TRUE(to.is_zero(3));
}

TEST_F(NetPipe, SendsBeforeTheReceiveIsPostedWithOneRetry) {
  ASSERT_OK(a_.send({.id = 1}));
  EXPECT_TRUE(a_.send_cq.stays_empty());
  ASSERT_OK(b_.receive());
  a_.send_cq.expect(1);
}

TEST_F(NetPipe, RegistersOneMallocBlockTwiceForEachSize) {
  for (const std::size_t size : {1, 16385, (8 << 20) + 16384}) {
    std::vector<std::uint8_t> block(size);
    const Region local = register_region(region_request(block, VAPI_EN_LOCAL_WRITE));
    const Region remote =
        register_region(region_request(block, VAPI_EN_LOCAL_WRITE | VAPI_EN_REMOTE_WRITE));
    block[0] = 7;
    ASSERT_OK(a_.send(
        {.opcode = VAPI_RDMA_WRITE, .entries = local.first(1), .remote = remote.remote(size - 1)}));
    a_.send_cq.expect(0);
    EXPECT_OK(VAPI_deregister_mr(hca, local.handle));
    EXPECT_OK(VAPI_deregister_mr(hca, remote.handle));
    EXPECT_EQ(block.back(), 7);
  }
}

TEST_F(NetPipe, ArmsACqThatAlreadyHoldsAnEntry) {
  const auto& calls = on_completion(*this, b_.receive_cq);
  ASSERT_OK(b_.receive());
  ASSERT_OK(a_.send());
  b_.receive_cq.await(1);
  ASSERT_OK(VAPI_req_comp_notif(hca, b_.receive_cq.handle, VAPI_NEXT_COMP));
  EXPECT_TRUE(eventually([&] { return calls == 1; }));
}

TEST_F(NetPipe, WaitsInItsHandlerWhileTheMainThreadPosts) {
  auto& stage = keep<std::atomic<int>>();
  const auto& calls = on_completion(*this, b_.receive_cq, [&] {
    stage = 1;
    EXPECT_TRUE(eventually([&] { return stage == 2; }));
  });
  ASSERT_OK(VAPI_req_comp_notif(hca, b_.receive_cq.handle, VAPI_NEXT_COMP));
  deliver(a_, b_);
  ASSERT_TRUE(eventually([&] { return stage == 1; }));
  deliver(a_, b_);
  stage = 2;
  EXPECT_TRUE(eventually([&] { return calls == 1; }));
}

TEST_F(NetPipe, ClearsAHandlerThatItNeverSet) {
  EXPECT_RET(EVAPI_clear_comp_eventh(hca, VAPI_INVAL_HNDL), VAPI_EINVAL_CQ_HNDL);
}

TEST(NetPipeOpening, IgnoresTheResultOfOpenAndReleasesOnce) {
  VAPI_hca_hndl_t hca;
  VAPI_open_hca(first_hca_name, &hca);
  ASSERT_OK(EVAPI_get_hca_hndl(first_hca_name, &hca));
  EXPECT_OK(EVAPI_release_hca_hndl(hca));
  EXPECT_RET(EVAPI_release_hca_hndl(hca), VAPI_EINVAL_HCA_HNDL);
}

// Two UD QPs whose Q_Key has the top bit set, and one datagram between them.
void exchange_with_privileged_qkey(Hca& side, VAPI_qkey_t qkey, std::size_t length) {
  const QpShape shape{.transport = VAPI_TS_UD, .send_depth = 11, .receive_depth = 11, .entries = 4};
  const Qp a = side.create_qp(shape), b = side.create_qp(shape);
  Transition init = transition(VAPI_TS_UD, VAPI_INIT);
  init.attr.qkey = qkey;
  for (const Qp& qp : {a, b}) {
    must(qp.modify(init));
    must(qp.move_to(VAPI_RTR));
    must(qp.move_to(VAPI_RTS));
    EXPECT_EQ(qp.query().attr.qkey, qkey);
  }
  Destination to_b = side.destination(b.address);
  to_b.qkey = qkey;
  const Region from = side.filled_buffer(length, 1), to = side.buffer(VAPI_GRH_LEN + length);
  EXPECT_EQ(deliver(a, b, {.entries = from.all(), .to = to_b}, to.all()).byte_len - VAPI_GRH_LEN,
            length);
  EXPECT_TRUE(to.holds(1, length, VAPI_GRH_LEN));
}

using Osmtest = VapiTest;

TEST_F(Osmtest, UsesTheManagementQkey) {
  exchange_with_privileged_qkey(*this, 0x80010000, IB_MAD_LEN);
}

TEST_F(Osmtest, TearsDownWithReceivesAndAnAddressLeftAndRepeatsItself) {
  pd = create_pd();
  const Qp qp = connected_pair({.transport = VAPI_TS_UD}).first;
  const Region region = buffer(296);
  ASSERT_OK(qp.receive({.entries = region.all()}));
  destination(qp.address);
  for (const bool again : {false, true}) {
    EXPECT_RET(VAPI_destroy_qp(hca, qp.handle), again ? VAPI_EINVAL_QP_HNDL : VAPI_OK);
    EXPECT_RET(VAPI_destroy_cq(hca, qp.receive_cq.handle), again ? VAPI_EINVAL_CQ_HNDL : VAPI_OK);
    EXPECT_RET(VAPI_deregister_mr(hca, region.handle), again ? VAPI_EINVAL_MR_HNDL : VAPI_OK);
    EXPECT_RET(VAPI_dealloc_pd(hca, pd), VAPI_EBUSY);
  }
}

using Psib = VapiTest;

TEST_F(Psib, ListsIntoOneSlotUntilThatSucceeds) {
  VAPI_hca_id_t name;
  u_int32_t count;
  EXPECT_OK(EVAPI_list_hcas(1, &count, &name));
}

TEST_F(Psib, TriesPortsUpTo32) {
  for (IB_port_t number = 2; number <= 32; ++number) {
    EXPECT_RET(VAPI_query_hca_port_prop(hca, number, &port), VAPI_EINVAL_PORT);
  }
}

TEST_F(Psib, AllowsFourMillisecondsAndOneRetryForAPeerThatIsLate) {
  const Qp a = create_qp(), b = create_qp();
  connect_impatiently(a, b.address, 10, IB_RNR_NAK_TIMER_655_36);
  ASSERT_OK(a.send({.id = 1, .opcode = VAPI_RDMA_WRITE, .remote = buffer(1).remote()}));
  EXPECT_TRUE(a.send_cq.stays_empty());
  connect_impatiently(b, a.address, 10, IB_RNR_NAK_TIMER_655_36);
  a.send_cq.expect(1);
}

TEST_F(Psib, NeverSignalsASendAndPostsInlineWithoutAsking) {
  const auto [a, b] = connected_pair({.send_depth = 128, .receive_depth = 128, .entries = 4});
  const Region from = buffer(64, 0), to = buffer(64);
  for (int i = 0; i < 1000; ++i) {
    ASSERT_OK(b.receive({.entries = to.all()}));
    ASSERT_OK(a.send_inline({.entries = from.all(), .signalled = false, .fence = true}));
    b.receive_cq.expect(0);
  }
  EXPECT_TRUE(a.send_cq.stays_empty());
}

TEST_F(Psib, DeregistersItsRingsBeforeDestroyingTheQp) {
  const Cq cq = create_cq(4096);
  const Qp qp = connected_pair({.cq = cq}, {}).first;
  const Region ring = buffer(1024);
  for (int i = 0; i < 16; ++i) ASSERT_OK(qp.receive({.entries = ring.all()}));
  ASSERT_OK(VAPI_deregister_mr(hca, ring.handle));
  ASSERT_OK(VAPI_destroy_qp(hca, qp.handle));
  EXPECT_TRUE(cq.stays_empty());
}

TEST(PsibHandles, TakesZeroToMeanNone) {
  Hca side;
  const Qp qp = side.create_qp();
  for (const unsigned long handle :
       {side.pd, qp.handle, qp.send_cq.handle, 0UL + side.buffer(1).handle}) {
    EXPECT_NE(handle, 0U);
  }
}

using DatagramHabit = VapiTest;

TEST_F(DatagramHabit, UsesARandomQkeyAnd2048BytePayloads) {
  if (port.max_mtu >= MTU2048) return exchange_with_privileged_qkey(*this, 0xDEADBEEF, 2048);
  exchange_with_privileged_qkey(*this, 0xDEADBEEF, 1024);
  const auto [a, b] = connected_pair({.transport = VAPI_TS_UD});
  const Send send{.entries = buffer(2048).all(), .to = destination(b.address)};
  ::testing::internal::CaptureStderr();
  const bool failed = a.send(send) != VAPI_OK || a.send_cq.next().status != VAPI_SUCCESS;
  EXPECT_NE(::testing::internal::GetCapturedStderr().find("jumbo frames"), std::string::npos);
  EXPECT_TRUE(failed);
}

TEST_F(DatagramHabit, AttachesToAMadeUpGroupWithLidZero) {
  const Qp qp = connected_pair({.transport = VAPI_TS_UD}).first;
  IB_gid_t group = {255, 1, 0, 0, 0, 2, 201, 133, 0, 0, 0, 0, 0, 0, 0, 0};
  EXPECT_OK(VAPI_attach_to_multicast(hca, group, qp.handle, 0));
  EXPECT_OK(VAPI_detach_from_multicast(hca, group, qp.handle, 0));
}

}  // namespace
}  // namespace tests
