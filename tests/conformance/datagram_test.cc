// UD queue pairs, address handles and multicast.
#include <random>

#include "tests/support/hca.h"

namespace tests {
namespace {

class Datagrams : public VapiTest {
 protected:
  Qp datagram_qp() {
    const Qp qp = create_qp({.transport = VAPI_TS_UD});
    qp.connect();
    return qp;
  }

  VAPI_ret_t try_address(VAPI_ud_av_t vector) {
    VAPI_ud_av_hndl_t handle;
    const VAPI_ret_t result = VAPI_create_addr_hndl(hca, pd, &vector, &handle);
    if (result == VAPI_OK) must(VAPI_destroy_addr_hndl(hca, handle));
    return result;
  }

  const Qp a_ = datagram_qp(), b_ = datagram_qp();
  const Region from_ = filled_buffer(256, 1), to_ = buffer(VAPI_GRH_LEN + 256);
  // The one group on which Soft-RoCE hands a host its own datagrams.
  IB_gid_t group_ = {0xFF, 0x02, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
};

TEST_F(Datagrams, StartFortyBytesInAndNameTheirSender) {
  const Send send{.opcode = VAPI_SEND_WITH_IMM,
                  .entries = from_.all(),
                  .to = destination(b_.address),
                  .immediate = 7};
  const VAPI_wc_desc_t received = deliver(a_, b_, send, to_.all());
  EXPECT_TRUE(to_.holds(1, 256, VAPI_GRH_LEN));
  EXPECT_EQ(received.byte_len, VAPI_GRH_LEN + 256U);
  EXPECT_EQ(received.imm_data, 7U);
  const VAPI_remote_node_addr_t& sender = received.remote_node_addr;
  EXPECT_EQ(sender.type, VAPI_RNA_UD);
  EXPECT_EQ(sender.slid, port.lid);
  EXPECT_EQ(sender.qp_ety.qp, a_.address.qp);
  EXPECT_EQ(sender.sl, 0);
  EXPECT_EQ(sender.ee_dlid.dst_path_bits, 0);
  EXPECT_LE(received.grh_flag, on_roce() ? 1 : 0);
  deliver(b_, a_, {.to = destination({sender.slid, sender.qp_ety.qp})}, to_.all());
}

TEST_F(Datagrams, NameTheirSenderWhenTheHeaderSpaceIsSplit) {
  const Entries split{to_.entry(0, 30), to_.entry(100, 100)};
  EXPECT_EQ(deliver(a_, b_, {.to = destination(b_.address)}, split).remote_node_addr.slid,
            port.lid);
}

TEST_F(Datagrams, AreDroppedWithTheWrongQkeyOrNoReceive) {
  Destination to_b = destination(b_.address);
  ASSERT_OK(a_.send({.id = 1, .to = to_b}));
  a_.send_cq.expect(1);
  EXPECT_TRUE(b_.receive_cq.stays_empty());
  ASSERT_OK(b_.receive({.id = 2, .entries = to_.all()}));
  ++to_b.qkey;
  ASSERT_OK(a_.send({.id = 1, .to = to_b}));
  a_.send_cq.expect(1);
  EXPECT_TRUE(b_.receive_cq.stays_empty());

  Transition rekey{junk<VAPI_qp_attr_t>(), QP_ATTR_QKEY};
  rekey.attr.qkey = to_b.qkey;
  ASSERT_OK(b_.modify(rekey));
  ASSERT_OK(a_.send_inline({.entries = from_.first(8), .to = to_b}));
  EXPECT_EQ(b_.receive_cq.expect(2).byte_len, VAPI_GRH_LEN + 8U);
}

TEST_F(Datagrams, AQkeyWithTheTopBitMeansTheSendersOwn) {
  Destination to_b = destination(b_.address);
  to_b.qkey = 0x80000000;
  deliver(a_, b_, {.to = to_b}, to_.all());
}

TEST_F(Datagrams, AProgramsOwnGlobalRouteIsKept) {
  std::vector<std::array<u_int8_t, 16>> gids(port.gid_tbl_len);
  u_int16_t count;
  ASSERT_OK(VAPI_query_hca_gid_tbl(hca, 1, gids.size(), &count,
                                   reinterpret_cast<IB_gid_t*>(gids.data())));
  VAPI_ud_av_t vector = address_vector(port.lid);
  vector.grh_flag = 1;
  vector.hop_limit = 2;
  vector.sgid_index = vector.traffic_class = vector.flow_label = 0;
  std::memcpy(vector.dgid, gids.data(), sizeof vector.dgid);
  const Destination to_b = destination(b_.address);
  ASSERT_OK(VAPI_modify_addr_hndl(hca, to_b.address, &vector));
  EXPECT_EQ(deliver(a_, b_, {.to = to_b}, to_.all()).grh_flag, 1);
}

TEST_F(Datagrams, ASendErrorStopsOnlyTheSendQueueUntilRts) {
  const Destination to_b = destination(b_.address);
  VAPI_sg_lst_entry_t outside = from_.entry(0, 1000);
  ASSERT_OK(a_.send({.id = 1, .entries = {outside}, .to = to_b}));
  a_.send_cq.expect(1, VAPI_LOC_PROT_ERR);
  ASSERT_OK(a_.send({.id = 2, .to = to_b}));
  a_.send_cq.expect(2, VAPI_WR_FLUSH_ERR);
  ASSERT_EQ(a_.state(), on_device("rxe") ? VAPI_ERR : VAPI_SQE);
  if (on_device("rxe")) return;  // It has no such state.
  deliver(b_, a_, {.to = destination(a_.address)}, to_.all());
  ASSERT_OK(a_.modify({transition(VAPI_TS_UD, VAPI_RTS).attr, QP_ATTR_QP_STATE}));
  deliver(a_, b_, {.to = to_b}, to_.all());
}

TEST_F(Datagrams, AnAddressNeedsAPortAndALid) {
  VAPI_ud_av_t vector = address_vector(port.lid);
  for (const IB_port_t bad : {0, 3}) {
    vector.port = bad;
    EXPECT_RET(try_address(vector), VAPI_EINVAL_PORT);
  }
  EXPECT_RET(try_address(address_vector(0)), VAPI_EINVAL_PARAM);
}

TEST_F(Datagrams, ModifyingAnAddressKeepsItsHandle) {
  const Destination to_b = destination(b_.address);
  VAPI_ud_av_t vector = address_vector(port.lid), bad = address_vector(0), found;
  vector.sl = 3;
  ASSERT_OK(VAPI_modify_addr_hndl(hca, to_b.address, &vector));
  EXPECT_LT(VAPI_modify_addr_hndl(hca, to_b.address, &bad), 0);
  ASSERT_OK(VAPI_query_addr_hndl(hca, to_b.address, &found));
  EXPECT_EQ(std::tuple(found.dlid, found.sl, found.port, found.grh_flag),
            std::tuple(port.lid, 3, 1, 0));
  deliver(a_, b_, {.to = to_b}, to_.all());
}

TEST_F(Datagrams, ADomainHasRoomForTheAddressesAskedFor) {
  EXPECT_RET(EVAPI_alloc_pd(hca, 0, &pd), VAPI_EINVAL_PARAM);
  for (const auto& [asked, granted] : {std::pair{EVAPI_DEFAULT_AVS_PER_PD, 256}, {300U, 300}}) {
    ASSERT_OK((granted == 300 ? EVAPI_alloc_pd : EVAPI_alloc_pd_sqp)(hca, asked, &pd));
    on_teardown([hca = hca, domain = pd] { VAPI_dealloc_pd(hca, domain); });
    for (int i = 0; i < granted; ++i) destination(a_.address);
  }
}

TEST_F(Datagrams, OnlyAUdQpJoinsAndOnlyAMulticastGid) {
  EXPECT_RET(VAPI_attach_to_multicast(hca, group_, create_qp().handle, MIN_MC_LID),
             VAPI_EINVAL_SERVICE_TYPE);
  EXPECT_RET(VAPI_detach_from_multicast(hca, group_, a_.handle, MIN_MC_LID), VAPI_EINVAL_MCG_GID);
  group_[0] = 0xFE;
  EXPECT_RET(VAPI_attach_to_multicast(hca, group_, a_.handle, MIN_MC_LID), VAPI_EINVAL_MCG_GID);
}

TEST_F(Datagrams, EachMemberOfAGroupGetsOneCopy) {
  // Tests that run side by side share the embedded device, so each needs a group of its own.
  if (!on_device("rxe")) {
    const unsigned own = std::random_device()();
    std::memcpy(&group_[8], &own, sizeof own);
  }
  const Qp c = datagram_qp();
  const Region copy = buffer(to_.bytes.size());
  for (const Qp& member : {b_, c, c})
    ASSERT_OK(VAPI_attach_to_multicast(hca, group_, member.handle, MIN_MC_LID));
  EXPECT_RET(VAPI_destroy_qp(hca, c.handle), VAPI_EBUSY);
  ASSERT_OK(b_.receive_list({{.id = 1, .entries = to_.all()}, {.id = 2, .entries = to_.all()}}));
  ASSERT_OK(c.receive_list({{.id = 1, .entries = copy.all()}, {.id = 2, .entries = copy.all()}}));

  VAPI_ud_av_t vector{};
  std::memcpy(vector.dgid, group_, sizeof group_);
  vector.dlid = MIN_MC_LID;
  vector.grh_flag = vector.hop_limit = vector.port = 1;
  const Destination to_group = destination({port.lid, IB_MULTICAST_QP});
  ASSERT_OK(VAPI_modify_addr_hndl(hca, to_group.address, &vector));
  ASSERT_OK(a_.send({.entries = from_.all(), .to = to_group}));
  b_.receive_cq.expect(1);
  EXPECT_EQ(c.receive_cq.expect(1).grh_flag, 1);
  EXPECT_TRUE(to_.holds(1, 256, VAPI_GRH_LEN) && copy.holds(1, 256, VAPI_GRH_LEN));

  ASSERT_OK(VAPI_detach_from_multicast(hca, group_, c.handle, 0));
  ASSERT_OK(a_.send({.entries = from_.all(), .to = to_group}));
  b_.receive_cq.expect(2);
  EXPECT_TRUE(c.receive_cq.stays_empty());
  EXPECT_OK(VAPI_detach_from_multicast(hca, group_, b_.handle, MIN_MC_LID));
}

}  // namespace
}  // namespace tests
