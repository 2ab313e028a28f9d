// Shared receive queues.
#include "tests/support/events.h"
#include "tests/support/hca.h"

namespace tests {
namespace {

using SharedQueue = VapiTest;

TEST_F(SharedQueue, ReportsWhatItGrantsAndRefusesTooMuch) {
  if (refuses_srq()) return;
  const Srq srq = create_srq(100, 2);
  EXPECT_GE(srq.granted.max_outs_wr, 100U);
  EXPECT_GE(srq.granted.max_sentries, 2U);
  VAPI_srq_attr_t attr;
  ASSERT_OK(VAPI_query_srq(hca, srq.handle, &attr));
  EXPECT_EQ(std::tuple(attr.pd_hndl, attr.max_outs_wr, attr.max_sentries, attr.srq_limit),
            std::tuple(pd, srq.granted.max_outs_wr, srq.granted.max_sentries, 0U));

  VAPI_srq_attr_t too_deep{pd, limits.max_wqe_per_srq + 1, 1, 0}, too_wide{pd, 1, 1000, 0};
  VAPI_srq_hndl_t handle;
  EXPECT_RET(VAPI_create_srq(hca, &too_deep, &handle, &attr), VAPI_E2BIG_WR_NUM);
  EXPECT_RET(VAPI_create_srq(hca, &too_wide, &handle, &attr), VAPI_E2BIG_SG_NUM);
  create_srq(limits.max_wqe_per_srq, limits.max_srq_sentries);
}

TEST_F(SharedQueue, ItsQpsHaveNoReceiveQueueAndKeepItAlive) {
  if (refuses_srq()) return;
  const Srq srq = create_srq(4);
  const Qp qp = connected_pair({.send_depth = 0, .receive_depth = 0, .srq = srq}, {}).first;
  const Qp other = create_qp({.srq = srq});
  EXPECT_EQ(other.cap.max_oust_wr_rq + other.cap.max_sg_size_rq, 0U);
  EXPECT_RET(qp.receive(), VAPI_EINVAL_SRQ_HNDL);
  EXPECT_RET(qp.receive_list({{}}), VAPI_EINVAL_SRQ_HNDL);
  EXPECT_RET(VAPI_destroy_srq(hca, srq.handle), VAPI_EBUSY);

  const auto srq_of = [&](const Qp& queried) {
    Transition found;
    VAPI_qp_init_attr_t created;
    VAPI_qp_init_attr_ext_t extension;
    must(VAPI_query_qp_ext(hca, queried.handle, &found.attr, &found.mask, &created, &extension));
    return extension.srq_hndl;
  };
  EXPECT_EQ(srq_of(qp), srq.handle);
  EXPECT_EQ(srq_of(create_qp({.srq = Srq{hca, VAPI_INVAL_SRQ_HNDL, {}}})), VAPI_INVAL_SRQ_HNDL);
}

TEST_F(SharedQueue, PostsWhatFitsAndSaysHowMany) {
  if (refuses_srq()) return;
  const Srq srq = create_srq(8);
  std::vector list(srq.granted.max_outs_wr + 1, Receive{}.descriptor());
  u_int32_t posted = 99;
  EXPECT_OK(VAPI_post_srq(hca, srq.handle, 0, list.data(), &posted));
  EXPECT_EQ(posted, 0U);
  list[2].opcode = VAPI_SEND;
  EXPECT_RET(VAPI_post_srq(hca, srq.handle, 3, list.data(), &posted), VAPI_EINVAL_OP);
  EXPECT_EQ(posted, 2U);
  list[2].opcode = VAPI_RECEIVE;
  EXPECT_RET(VAPI_post_srq(hca, srq.handle, list.size(), list.data(), &posted), VAPI_EAGAIN);
  EXPECT_EQ(posted, srq.granted.max_outs_wr - 2);
  EXPECT_RET(srq.receive(), VAPI_EAGAIN);
}

TEST_F(SharedQueue, ServesSeveralQpsWhoseCqsArePolledInAnyOrder) {
  if (refuses_srq()) return;
  const Srq srq = create_srq(2);
  const auto [a, to_a] = connected_pair({.srq = srq}, {});
  const auto [b, to_b] =
      connected_pair({.transport = VAPI_TS_UD, .srq = srq}, {.transport = VAPI_TS_UD});
  const Destination b_address = destination(b.address);
  const Region from = filled_buffer(8, 1), to = buffer(128);
  for (VAPI_wr_id_t id = 0; id < 20; id += 2) {
    ASSERT_OK(srq.receive({.id = id, .entries = to.first(64)}));
    ASSERT_OK(srq.receive({.id = id + 1, .entries = {to.entry(64, 64)}}));
    ASSERT_OK(to_a.send({.entries = from.all()}));
    to_a.send_cq.expect(0);
    ASSERT_OK(to_b.send({.entries = from.all(), .to = b_address}));
    to_b.send_cq.expect(0);
    const VAPI_wc_desc_t datagram = b.receive_cq.expect(id + 1);
    EXPECT_EQ(datagram.local_qp_num, b.address.qp);
    EXPECT_EQ(datagram.remote_node_addr.slid, port.lid);
    EXPECT_EQ(a.receive_cq.expect(id).local_qp_num, a.address.qp);
  }
  EXPECT_TRUE(to.holds(1, 8) && to.holds(1, 8, 64 + VAPI_GRH_LEN));
}

TEST_F(SharedQueue, AQpsErrorOrEndLeavesTheReceivesAndFreesItsSlots) {
  if (refuses_srq()) return;
  const Srq srq = create_srq(4);
  const auto [a, to_a] = connected_pair({.srq = srq}, {});
  const auto [b, to_b] = connected_pair({.srq = srq}, {});
  for (VAPI_wr_id_t id = 0; id < srq.granted.max_outs_wr; ++id) ASSERT_OK(srq.receive({.id = id}));
  ASSERT_OK(to_a.send());
  a.receive_cq.await(1);
  ASSERT_OK(a.move_to(VAPI_ERR));
  ASSERT_OK(VAPI_destroy_qp(hca, a.handle));
  EXPECT_TRUE(a.receive_cq.stays_empty());
  EXPECT_OK(srq.receive());
  ASSERT_OK(to_b.send());
  b.receive_cq.expect(1);
}

TEST_F(SharedQueue, TheLimitEventComesOnceWhenTooFewRemain) {
  if (refuses_srq()) return;
  const EventLog& log = EventLog::start(*this);
  const Srq srq = create_srq(16);
  const auto [a, to_a] = connected_pair({.srq = srq}, {});
  for (int i = 0; i < 8; ++i) ASSERT_OK(srq.receive());
  auto attr = junk<VAPI_srq_attr_t>();
  attr.srq_limit = 4;
  u_int32_t depth = 0;
  ASSERT_OK(VAPI_modify_srq(hca, srq.handle, &attr, VAPI_SRQ_ATTR_LIMIT, &depth));
  EXPECT_EQ(depth, srq.granted.max_outs_wr);
  ASSERT_OK(to_a.send_list(std::vector<Send>(4)));
  to_a.send_cq.await(4);
  EXPECT_TRUE(never([&] { return log.count(VAPI_SRQ_LIMIT_REACHED) > 0; }));
  ASSERT_OK(to_a.send());
  EXPECT_EQ(log.await(VAPI_SRQ_LIMIT_REACHED).modifier.srq_hndl, srq.handle);
  ASSERT_OK(to_a.send());
  EXPECT_TRUE(never([&] { return log.count(VAPI_SRQ_LIMIT_REACHED) > 1; }));
  ASSERT_OK(VAPI_query_srq(hca, srq.handle, &attr));
  EXPECT_EQ(attr.srq_limit, 0U);
}

TEST_F(SharedQueue, CannotBeResizedAndSaysSo) {
  if (refuses_srq()) return;
  auto attr = junk<VAPI_srq_attr_t>();
  attr.max_outs_wr = 50;
  u_int32_t depth = 0;
  EXPECT_RET(VAPI_modify_srq(hca, create_srq(2).handle, &attr, VAPI_SRQ_ATTR_MAX_OUTS_WR, &depth),
             VAPI_ENOSYS);
  EXPECT_FALSE(limits.srq_resize_supported);
}

TEST_F(SharedQueue, MayBeDeeperThanTheDevices) {
  if (refuses_srq()) return;
  const u_int32_t depth = on_device("rxe") ? 5000 : 40000;
  const Srq srq = create_srq(depth);
  const auto [a, to_a] = connected_pair({.srq = srq}, {.send_depth = depth});
  for (u_int32_t id = 0; id < depth; ++id) must(srq.receive({.id = id}));
  for (u_int32_t id = 0; id < depth; ++id) must(to_a.send({.signalled = false}));
  for (u_int32_t id = 0; id < depth; ++id) a.receive_cq.expect(id);
}

}  // namespace
}  // namespace tests
