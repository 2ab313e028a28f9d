// Cases in which the shim's own bookkeeping and the device's could part ways.
#include "tests/support/events.h"
#include "tests/support/hca.h"

namespace vapi {
namespace {

using tests::Qp;
using tests::Region;
using Edges = tests::VapiTest;

TEST_F(Edges, ARegionStaysBusyWhileTheBindThatWouldFreeItIsHeld) {
  const Qp qp = connected_pair().first;
  const Region first = buffer(64), second = buffer(64);
  VAPI_mw_hndl_t window = 0;
  VAPI_rkey_t key = 0;
  ASSERT_OK(VAPI_alloc_mw(hca, pd, &window, &key));
  on_teardown([this, window] { VAPI_dealloc_mw(hca, window); });
  const auto bind = [&](const Region& region) {
    const VAPI_mw_bind_t range{region.lkey, region.remote().address, 64, VAPI_EN_REMOTE_WRITE};
    return VAPI_bind_mw(hca, window, &range, qp.handle, 1, VAPI_SIGNALED, &key);
  };
  ASSERT_OK(bind(first));
  qp.send_cq.expect(1);
  ASSERT_OK(qp.modify(tests::draining()));
  ASSERT_OK(bind(second));
  EXPECT_RET(VAPI_deregister_mr(hca, first.handle), VAPI_EBUSY);

  ASSERT_OK(qp.modify({tests::transition(VAPI_TS_RC, VAPI_RTS).attr, QP_ATTR_QP_STATE}));
  qp.send_cq.expect(1);
  EXPECT_OK(VAPI_deregister_mr(hca, first.handle));
  EXPECT_OK(VAPI_dealloc_mw(hca, window));
}

TEST_F(Edges, ADatagramNamesItsSenderInARegionThatGoesByAnotherAddress) {
  const Qp from = create_qp({.transport = VAPI_TS_UD}), to = create_qp({.transport = VAPI_TS_UD});
  from.connect();
  to.connect();
  const Region memory = buffer(64);
  VAPI_mr_t request = region_request(memory.bytes), reply;
  request.start = 0x1000;
  VAPI_mr_hndl_t shared = 0;
  ASSERT_OK(VAPI_register_smr(hca, memory.handle, &request, &shared, &reply));
  on_teardown([this, shared] { VAPI_deregister_mr(hca, shared); });
  const VAPI_wc_desc_t received =
      deliver(from, to, {.to = destination(to.address)}, {{reply.start, 64, reply.l_key}});
  EXPECT_EQ(received.remote_node_addr.slid, port.lid);
}

TEST_F(Edges, HeldSendsAreFlushedWhenThePeerBreaksTheQp) {
  const auto [holder, peer] = connected_pair();
  const Region from = buffer(8), closed = buffer(8, VAPI_EN_LOCAL_WRITE);
  ASSERT_OK(holder.modify(tests::draining()));
  ASSERT_OK(holder.send({.id = 1}));
  ASSERT_OK(peer.send(
      {.id = 2, .opcode = VAPI_RDMA_WRITE, .entries = from.all(), .remote = closed.remote()}));
  peer.send_cq.expect(2, VAPI_REM_ACCESS_ERR);
  holder.send_cq.expect(1, VAPI_WR_FLUSH_ERR);
}

TEST_F(Edges, ResettingAQpOnAnSrqAnnouncesNoDrain) {
  const tests::EventLog& log = tests::EventLog::start(*this);
  const Qp qp = create_qp({.srq = create_srq(4)});
  for (int round = 0; round < 20; ++round) {
    qp.connect(qp.address);
    ASSERT_OK(qp.move_to(VAPI_RESET));
  }
  EXPECT_TRUE(tests::never([&] { return log.count(VAPI_RECEIVE_QUEUE_DRAINED) != 0; }));
}

}  // namespace
}  // namespace vapi
