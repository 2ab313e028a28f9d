// The capacities of queue pairs, and their states.
#include <gmock/gmock.h>

#include "tests/support/events.h"
#include "tests/support/hca.h"

namespace tests {
namespace {

using Capacities = VapiTest;

TEST_F(Capacities, DepthIsAsRequestedButOneBecomesTwo) {
  const Qp qp = create_qp({.send_depth = 1, .receive_depth = 37});
  EXPECT_EQ(qp.cap.max_oust_wr_sq, 2U);
  EXPECT_EQ(qp.cap.max_oust_wr_rq, 37U);
}

TEST_F(Capacities, OneQueueMayBeEmptyButNotBoth) {
  const auto [a, b] = connected_pair({.receive_depth = 0}, {.send_depth = 0});
  EXPECT_EQ(a.cap.max_oust_wr_rq, 0U);
  EXPECT_RET(a.receive(), VAPI_E2BIG_WR_NUM);
  EXPECT_RET(b.send(), VAPI_E2BIG_WR_NUM);
  deliver(a, b);
  EXPECT_RET(try_qp(QpShape{.send_depth = 0, .receive_depth = 0}), VAPI_EINVAL_PARAM);
}

TEST_F(Capacities, MoreThanTheReportedLimitIsRefused) {
  EXPECT_RET(try_qp(QpShape{.send_depth = limits.max_qp_ous_wr + 1}), VAPI_E2BIG_WR_NUM);
  EXPECT_RET(try_qp(QpShape{.receive_depth = ~0U}), VAPI_E2BIG_WR_NUM);
  EXPECT_RET(try_qp(QpShape{.entries = 1000}), VAPI_E2BIG_SG_NUM);
  Cq cq{};
  EXPECT_RET(VAPI_create_cq(hca, limits.max_num_ent_cq + 1, &cq.handle, &cq.size),
             VAPI_E2BIG_CQ_NUM);
}

TEST_F(Capacities, EntryCountsRoundUpAsInTheOriginal) {
  const Qp qp = create_qp({.entries = 1});
  EXPECT_GE(qp.cap.max_sg_size_sq, 5U);
  EXPECT_GE(qp.cap.max_sg_size_rq, 3U);
  EXPECT_GE(qp.cap.max_inline_data_sq, 76U);
  const Qp wider = create_qp({.entries = 6});
  EXPECT_GE(wider.cap.max_sg_size_sq, 13U);
  EXPECT_GE(wider.cap.max_sg_size_rq, 7U);
}

TEST_F(Capacities, ACqHoldsAtLeastWhatWasAskedFor) {
  for (const VAPI_cqe_num_t asked : {1, 100, 4096, 30000}) {
    const Cq cq = create_cq(asked);
    EXPECT_GE(cq.size, asked);
    VAPI_cqe_num_t queried = 0;
    EXPECT_OK(VAPI_query_cq(hca, cq.handle, &queried));
    EXPECT_EQ(queried, cq.size);
  }
}

TEST_F(Capacities, ReliableDatagramAndRawQpsAreRefused) {
  for (const VAPI_ts_type_t transport : {VAPI_TS_RD, VAPI_TS_RAW, VAPI_NUM_TS_TYPES}) {
    EXPECT_RET(try_qp(QpShape{.transport = transport}), VAPI_EINVAL_SERVICE_TYPE);
  }
}

TEST_F(Capacities, AnyOtherSignalTypeMeansPerRequest) {
  const Qp b = create_qp();
  VAPI_qp_init_attr_t request = qp_request({}, b.send_cq, b.send_cq);
  std::memset(&request.sq_sig_type, kJunkByte, sizeof request.sq_sig_type);
  Qp a = b;
  VAPI_qp_prop_t granted;
  ASSERT_OK(VAPI_create_qp(hca, &request, &a.handle, &granted));
  on_teardown([a] { VAPI_destroy_qp(a.hca, a.handle); });
  a.connect(b.address);
  b.connect({port.lid, granted.qp_num});
  ASSERT_OK(b.receive_list({{}, {}}));
  ASSERT_OK(a.send_list({{.id = 1, .signalled = false}, {.id = 2}}));
  a.send_cq.expect(2);
}

// Runs on each transport.
class Transitions : public VapiTest, public ::testing::WithParamInterface<VAPI_ts_type_t> {
 protected:
  bool refused() { return GetParam() == VAPI_TS_UC && refuses_uc(); }
  Qp qp_in(VAPI_qp_state_t state) {
    const Qp qp = create_qp({.transport = GetParam()});
    qp.connect(qp.address, std::min<VAPI_qp_state_t>(state, VAPI_RTS));
    if (state > VAPI_RTS) must(qp.move_to(state));
    return qp;
  }
};

INSTANTIATE_TEST_SUITE_P(Each, Transitions, ::testing::Values(VAPI_TS_RC, VAPI_TS_UC, VAPI_TS_UD),
                         [](const auto& test) { return VAPI_ts_type_sym(test.param); });

TEST_P(Transitions, EachRequiredBitIsMissedAndEachSurplusOneRefused) {
  if (refused()) return;
  const Qp qp = qp_in(VAPI_RESET);
  for (const VAPI_qp_state_t state : {VAPI_INIT, VAPI_RTR, VAPI_RTS}) {
    SCOPED_TRACE(VAPI_qp_state_sym(state));
    const Transition step = transition(GetParam(), state, qp.address);
    for (VAPI_qp_attr_mask_t bit = QP_ATTR_QP_STATE << 1; bit != 0; bit <<= 1) {
      if (step.mask & bit) {
        EXPECT_RET(qp.modify({step.attr, step.mask & ~bit}), VAPI_EINVAL_ATTR) << bit;
      }
    }
    const VAPI_qp_attr_mask_t foreign = GetParam() == VAPI_TS_UD   ? QP_ATTR_AV
                                        : GetParam() == VAPI_TS_UC ? QP_ATTR_TIMEOUT
                                                                   : QP_ATTR_QKEY;
    const VAPI_qp_attr_mask_t untimely = state == VAPI_RTS ? QP_ATTR_PORT : QP_ATTR_SQ_PSN;
    for (const auto bit :
         std::vector<VAPI_qp_attr_mask_t>{QP_ATTR_CAP, QP_ATTR_QP_NUM, foreign, untimely}) {
      EXPECT_RET(qp.modify({step.attr, step.mask | bit}), VAPI_ENOSYS_ATTR) << bit;
    }
    EXPECT_EQ(qp.state(), state - 1);
    ASSERT_OK(qp.modify(step));
    EXPECT_EQ(qp.state(), state);
  }
}

TEST_P(Transitions, AnIllegalStepIsRefused) {
  if (refused()) return;
  for (const auto& [from, to] : {std::pair{VAPI_RESET, VAPI_RTR},
                                 {VAPI_RESET, VAPI_RTS},
                                 {VAPI_INIT, VAPI_RTS},
                                 {VAPI_INIT, VAPI_SQD},
                                 {VAPI_RTR, VAPI_RTR},
                                 {VAPI_RTR, VAPI_INIT},
                                 {VAPI_RTS, VAPI_RTR},
                                 {VAPI_RTS, VAPI_SQE},
                                 {VAPI_SQD, VAPI_SQD},
                                 {VAPI_ERR, VAPI_INIT},
                                 {VAPI_ERR, VAPI_RTS}}) {
    const Qp qp = qp_in(from);
    EXPECT_RET(qp.move_to(to, qp.address), VAPI_EINVAL_QP_STATE) << from << " to " << to;
    EXPECT_EQ(qp.state(), from);
  }
  EXPECT_RET(qp_in(VAPI_RTS).move_to(99), VAPI_EINVAL_QP_STATE);
}

TEST_P(Transitions, EveryStateLeadsToErrorAndToReset) {
  if (refused()) return;
  for (const VAPI_qp_state_t from :
       {VAPI_RESET, VAPI_INIT, VAPI_RTR, VAPI_RTS, VAPI_SQD, VAPI_ERR}) {
    for (const VAPI_qp_state_t to : {VAPI_ERR, VAPI_RESET}) {
      const Qp qp = qp_in(from);
      EXPECT_OK(qp.move_to(to)) << from << " to " << to;
      EXPECT_EQ(qp.state(), to);
    }
  }
}

TEST_P(Transitions, StayingNeedsNoStateBitAndOnlyThreeStatesMay) {
  if (refused()) return;
  for (const VAPI_qp_state_t state : {VAPI_RESET, VAPI_INIT, VAPI_RTS}) {
    const Qp qp = qp_in(state);
    EXPECT_OK(qp.modify({junk<VAPI_qp_attr_t>(), 0})) << state;
    Transition named{junk<VAPI_qp_attr_t>(), QP_ATTR_QP_STATE};
    named.attr.qp_state = state;
    EXPECT_RET(qp.modify(named), state == VAPI_RESET ? VAPI_OK : VAPI_ENOSYS_ATTR) << state;
    EXPECT_EQ(qp.state(), state);
  }
  for (const VAPI_qp_state_t state : {VAPI_RTR, VAPI_SQD, VAPI_ERR}) {
    EXPECT_RET(qp_in(state).modify({junk<VAPI_qp_attr_t>(), 0}), VAPI_EINVAL_ATTR) << state;
  }
}

TEST_P(Transitions, TheQueryMaskListsWhatWasSetSinceResetOrError) {
  if (refused()) return;
  constexpr VAPI_qp_attr_mask_t kAlways = QP_ATTR_QP_STATE | QP_ATTR_QP_NUM | QP_ATTR_CAP;
  const Qp qp = qp_in(VAPI_RESET);
  VAPI_qp_attr_mask_t expected = kAlways;
  for (const VAPI_qp_state_t state : {VAPI_INIT, VAPI_RTR, VAPI_RTS}) {
    EXPECT_EQ(qp.query().mask, expected);
    ASSERT_OK(qp.move_to(state, qp.address));
    expected |= transition(GetParam(), state).mask;
  }
  EXPECT_EQ(qp.query().mask, expected);
  ASSERT_OK(qp.move_to(VAPI_ERR));
  EXPECT_EQ(qp.query().mask, kAlways);
}

class States : public VapiTest {
 protected:
  // The result of the step into `state` after `change` has altered it.
  template <typename Change>
  VAPI_ret_t try_step(VAPI_qp_state_t state, Change change) {
    const Qp qp = create_qp();
    qp.connect(qp.address, state - 1);
    Transition step = transition(VAPI_TS_RC, state, qp.address);
    change(step.attr);
    return qp.modify(step);
  }
};

TEST_F(States, ABadValueHasItsOwnCode) {
  EXPECT_RET(try_step(VAPI_INIT, [](auto& attr) { attr.port = 0; }), VAPI_EINVAL_PORT);
  EXPECT_RET(try_step(VAPI_INIT, [](auto& attr) { attr.port = 3; }), VAPI_EINVAL_PORT);
  EXPECT_RET(try_step(VAPI_INIT, [&](auto& attr) { attr.pkey_ix = port.pkey_tbl_len; }),
             VAPI_EINVAL_PKEY_IX);
  EXPECT_RET(try_step(VAPI_RTR, [](auto& attr) { attr.path_mtu = 0; }), VAPI_EINVAL_MTU);
  EXPECT_RET(try_step(VAPI_RTR, [](auto& attr) { attr.path_mtu = MTU4096 + 1; }), VAPI_EINVAL_MTU);
  EXPECT_RET(try_step(VAPI_RTR, [](auto& attr) { attr.min_rnr_timer = 32; }),
             VAPI_EINVAL_RNR_NAK_TIMER);
}

TEST_F(States, SequenceNumbersHaveNoRangeCheck) {
  EXPECT_OK(try_step(VAPI_RTR, [](auto& attr) { attr.rq_psn = ~0U; }));
  EXPECT_OK(try_step(VAPI_RTS, [](auto& attr) { attr.sq_psn = ~0U; }));
}

TEST_F(States, OptionalAttributesAreTaken) {
  const Qp qp = create_qp();
  Transition step = transition(VAPI_TS_RC, VAPI_INIT);
  step.attr.sched_queue = 1;
  ASSERT_OK(qp.modify({step.attr, step.mask | QP_ATTR_SCHED_QUEUE}));
  ASSERT_OK(qp.modify({step.attr, QP_ATTR_REMOTE_ATOMIC_FLAGS | QP_ATTR_PKEY_IX | QP_ATTR_PORT}));
  step = transition(VAPI_TS_RC, VAPI_RTR, qp.address);
  step.attr.pkey_ix = 0;
  step.attr.remote_atomic_flags = VAPI_EN_REM_READ;
  ASSERT_OK(qp.modify({step.attr, step.mask | QP_ATTR_PKEY_IX | QP_ATTR_REMOTE_ATOMIC_FLAGS}));
  step = transition(VAPI_TS_RC, VAPI_RTS);
  step.attr.min_rnr_timer = IB_RNR_NAK_TIMER_0_08;
  ASSERT_OK(qp.modify({step.attr, step.mask | QP_ATTR_MIN_RNR_TIMER}));
  EXPECT_EQ(qp.query().attr.min_rnr_timer, IB_RNR_NAK_TIMER_0_08);

  const Region region = buffer(8);
  step.attr.remote_atomic_flags = VAPI_EN_REM_WRITE;
  ASSERT_OK(qp.modify({step.attr, QP_ATTR_REMOTE_ATOMIC_FLAGS}));
  ASSERT_OK(qp.send({.id = 1,
                     .opcode = VAPI_RDMA_WRITE,
                     .entries = region.first(4),
                     .remote = region.remote(4)}));
  qp.send_cq.expect(1);
}

TEST_F(States, AQueryGivesBackWhatWasSet) {
  const Qp qp =
      create_qp({.send_depth = 20, .receive_depth = 30, .signalling = VAPI_SIGNAL_ALL_WR});
  qp.connect({port.lid, 0x1234});
  auto [attr, mask] = junk<Transition>();
  auto created = junk<VAPI_qp_init_attr_t>();
  EXPECT_RET(VAPI_query_qp(hca, qp.handle, &attr, &mask, nullptr), VAPI_EINVAL_PARAM);
  ASSERT_OK(VAPI_query_qp(hca, qp.handle, &attr, &mask, &created));
  EXPECT_EQ(attr.qp_num, qp.address.qp);
  EXPECT_EQ(attr.dest_qp_num, 0x1234U);
  EXPECT_EQ(attr.av.dlid, port.lid);
  EXPECT_EQ(attr.av.grh_flag, 0);
  EXPECT_EQ(attr.port, 1);
  EXPECT_EQ(attr.remote_atomic_flags, kEveryQpRight);
  EXPECT_EQ(attr.path_mtu, MTU1024);
  EXPECT_EQ(attr.timeout, 14);
  EXPECT_EQ(attr.retry_count, 7);
  EXPECT_EQ(attr.qp_ous_rd_atom, 4);
  EXPECT_EQ(attr.cap.max_oust_wr_sq, 20U);
  EXPECT_EQ(created.cap.max_oust_wr_rq, 30U);
  EXPECT_EQ(created.sq_cq_hndl, qp.send_cq.handle);
  EXPECT_EQ(created.rq_cq_hndl, qp.receive_cq.handle);
  EXPECT_EQ(created.pd_hndl, pd);
  EXPECT_EQ(created.ts_type, VAPI_TS_RC);
  EXPECT_EQ(created.sq_sig_type, VAPI_SIGNAL_ALL_WR);
}

TEST_F(States, DrainingHoldsNewSendsUntilRts) {
  const EventLog& log = EventLog::start(*this);
  const auto [a, b] = connected_pair();
  ASSERT_OK(b.receive_list({{.id = 1}, {.id = 2}}));
  ASSERT_OK(a.send({.id = 1}));
  a.send_cq.expect(1);
  ASSERT_OK(a.modify(draining()));
  EXPECT_EQ(log.await(VAPI_SEND_QUEUE_DRAINED).modifier.qp_hndl, a.handle);
  EXPECT_FALSE(a.query().attr.sq_draining);

  ASSERT_OK(a.send({.id = 2}));
  deliver(b, a);
  EXPECT_TRUE(a.send_cq.stays_empty());
  ASSERT_OK(a.modify({transition(VAPI_TS_RC, VAPI_RTS).attr,
                      QP_ATTR_QP_STATE | QP_ATTR_TIMEOUT | QP_ATTR_RETRY_COUNT}));
  a.send_cq.expect(2);
  EXPECT_EQ(log.count(VAPI_SEND_QUEUE_DRAINED), 1);
}

// Devices differ on whether such a send is under way, and so leaves in SQD, or is held.
TEST_F(States, DrainingLosesNoSendThatWaitsForAReceive) {
  const EventLog& log = EventLog::start(*this);
  const auto [a, b] = connected_pair();
  ASSERT_OK(a.send({.id = 1}));
  ASSERT_OK(a.modify(draining()));
  ASSERT_OK(b.receive({.id = 2}));
  log.await(VAPI_SEND_QUEUE_DRAINED);
  ASSERT_OK(a.modify({transition(VAPI_TS_RC, VAPI_RTS).attr, QP_ATTR_QP_STATE}));
  a.send_cq.expect(1);
  b.receive_cq.expect(2);
}

TEST_F(States, ResetAndDestroyRemoveOnlyThatQpsCompletions) {
  const Cq cq = create_cq();
  const Qp qps[] = {create_qp({.cq = cq}), create_qp({.cq = cq}), create_qp({.cq = cq})};
  for (const Qp& qp : qps) {
    qp.connect(qp.address);
    ASSERT_OK(qp.receive({.id = qp.handle}));
    ASSERT_OK(qp.send({.id = qp.handle}));
  }
  cq.await(6);
  ASSERT_OK(qps[0].move_to(VAPI_RESET));
  ASSERT_OK(VAPI_destroy_qp(hca, qps[2].handle));
  cq.expect(qps[1].handle);
  cq.expect(qps[1].handle);
  EXPECT_TRUE(cq.stays_empty());
}

TEST_F(States, AResetQpForgetsItsRequestsAndConnectsAgain) {
  const auto [a, b] = connected_pair({.send_depth = 2, .receive_depth = 2});
  for (int round = 0; round < 3; ++round) {
    ASSERT_OK(a.receive_list({{.id = 9}, {.id = 9}}));
    ASSERT_OK(a.send_list({{.id = 9}, {.id = 9}}));
    ASSERT_OK(a.move_to(VAPI_RESET));
    ASSERT_OK(b.move_to(VAPI_RESET));
    a.connect(b.address);
    b.connect(a.address);
    deliver(a, b, {.id = 1});
    deliver(b, a, {.id = 2});
  }
}

}  // namespace
}  // namespace tests
