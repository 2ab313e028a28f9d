// The operations of RC and UC connections, their completions and their failures.
#include "tests/support/events.h"
#include "tests/support/hca.h"
#include "tests/support/peer.h"

namespace tests {
namespace {

class Connection : public VapiTest, public ::testing::WithParamInterface<VAPI_ts_type_t> {
 protected:
  bool refused() { return GetParam() == VAPI_TS_UC && refuses_uc(); }
};

INSTANTIATE_TEST_SUITE_P(Each, Connection, ::testing::Values(VAPI_TS_RC, VAPI_TS_UC),
                         [](const auto& test) { return VAPI_ts_type_sym(test.param); });

TEST_P(Connection, ASendCompletesOnBothSidesWithItsLength) {
  if (refused()) return;
  const auto [a, b] = connected_pair({.transport = GetParam()});
  for (const u_int32_t length : {0, 1, 1023, 1025, 70001}) {
    const Region from = filled_buffer(length + 1, length), to = buffer(length + 8);
    ASSERT_OK(b.receive({.id = ~0UL, .entries = to.all()}));
    ASSERT_OK(a.send({.id = 0, .entries = from.first(length)}));
    const VAPI_wc_desc_t received = b.receive_cq.expect(~0UL), sent = a.send_cq.expect(0);
    EXPECT_EQ(sent.opcode, VAPI_CQE_SQ_SEND_DATA);
    EXPECT_EQ(sent.local_qp_num, a.address.qp);
    EXPECT_EQ(received.opcode, VAPI_CQE_RQ_SEND_DATA);
    EXPECT_EQ(received.local_qp_num, b.address.qp);
    for (const VAPI_wc_desc_t& completion : {sent, received}) {
      EXPECT_EQ(completion.byte_len, length);
      EXPECT_EQ(completion.imm_data_valid, 0);
      EXPECT_EQ(completion.free_res_count, 1U);
    }
    EXPECT_TRUE(to.holds(length, length));
    EXPECT_TRUE(to.is_zero(length));
  }
}

TEST_P(Connection, AWriteWithImmediateDataTakesAReceiveAndLeavesItsBuffer) {
  if (refused()) return;
  const auto [a, b] = connected_pair({.transport = GetParam()});
  const Region from = filled_buffer(3000, 1), to = buffer(6002), unused = buffer(8);
  ASSERT_OK(b.receive({.id = 3, .entries = unused.all()}));
  ASSERT_OK(
      a.send({.id = 1, .opcode = VAPI_RDMA_WRITE, .entries = from.all(), .remote = to.remote(1)}));
  ASSERT_OK(a.send({.id = 2,
                    .opcode = VAPI_RDMA_WRITE_WITH_IMM,
                    .entries = from.all(),
                    .remote = to.remote(3001),
                    .immediate = 0x01020304}));
  for (const VAPI_wr_id_t id : {1, 2}) {
    const VAPI_wc_desc_t sent = a.send_cq.expect(id);
    EXPECT_EQ(sent.opcode, VAPI_CQE_SQ_RDMA_WRITE);
    EXPECT_EQ(sent.byte_len, 3000U);
    EXPECT_EQ(sent.imm_data_valid, id == 2);
  }
  const VAPI_wc_desc_t received = b.receive_cq.expect(3);
  EXPECT_EQ(received.opcode, VAPI_CQE_RQ_RDMA_WITH_IMM);
  EXPECT_EQ(received.byte_len, 3000U);
  EXPECT_EQ(received.imm_data_valid, 1);
  EXPECT_EQ(received.imm_data, 0x01020304U);
  EXPECT_TRUE(to.holds(1, 3000, 1) && to.holds(1, 3000, 3001));
  EXPECT_TRUE(to.bytes[0] == 0 && to.is_zero(6001) && unused.is_zero());
}

TEST_P(Connection, EveryGrantedEntryGathersAndScatters) {
  if (refused()) return;
  const auto [a, b] = connected_pair({.transport = GetParam(), .entries = limits.max_num_sg_ent});
  const std::size_t gathered = a.cap.max_sg_size_sq, scattered = b.cap.max_sg_size_rq;
  const std::size_t length = gathered * scattered;
  const Region from = filled_buffer(length, 1), to = buffer(length);
  // Both lists run backwards through their buffers.
  Entries gather, scatter;
  for (std::size_t i = gathered; i-- > 0;) gather.push_back(from.entry(i * scattered, scattered));
  for (std::size_t i = scattered; i-- > 0;) scatter.push_back(to.entry(i * gathered, gathered));
  EXPECT_EQ(deliver(a, b, {.entries = gather}, scatter).byte_len, length);
  for (std::size_t i = 0; i < length; ++i) {
    ASSERT_EQ(to.bytes[(scattered - 1 - i / gathered) * gathered + i % gathered],
              from.bytes[(gathered - 1 - i / scattered) * scattered + i % scattered]);
  }
}

using Unreliable = VapiTest;

TEST_F(Unreliable, AMessageWithNoReceiveIsDroppedAndTheConnectionGoesOn) {
  if (refuses_uc()) return;
  const auto [a, b] = connected_pair({.transport = VAPI_TS_UC});
  ASSERT_OK(a.send({.id = 1, .opcode = VAPI_SEND_WITH_IMM, .immediate = 1}));
  a.send_cq.expect(1);
  EXPECT_TRUE(b.receive_cq.stays_empty());
  EXPECT_EQ(deliver(a, b, {.opcode = VAPI_SEND_WITH_IMM, .immediate = 2}).imm_data, 2U);
}

class Reliable : public VapiTest {
 protected:
  // A pair whose first QP has had one attribute of its last step changed.
  template <typename Change>
  std::pair<Qp, Qp> pair_with(Change change) {
    const Qp a = create_qp(), b = create_qp();
    a.connect(b.address, VAPI_RTR);
    Transition step = transition(VAPI_TS_RC, VAPI_RTS);
    change(step.attr);
    must(a.modify(step));
    b.connect(a.address);
    return {a, b};
  }
};

TEST_F(Reliable, AFencedWriteCarriesWhatTheReadBeforeItFetched) {
  const auto [a, b] = connected_pair({.entries = 2});
  const Region from = filled_buffer(20000, 1), through = buffer(20000), to = buffer(20000);
  ASSERT_OK(a.send_list({
      {.id = 1,
       .opcode = VAPI_RDMA_READ,
       .entries = {through.entry(0, 7), through.entry(7, 19993)},
       .remote = from.remote()},
      {.id = 2,
       .opcode = VAPI_RDMA_WRITE,
       .entries = through.all(),
       .remote = to.remote(),
       .fence = true},
  }));
  const VAPI_wc_desc_t read = a.send_cq.expect(1);
  EXPECT_EQ(read.opcode, VAPI_CQE_SQ_RDMA_READ);
  EXPECT_EQ(read.byte_len, 20000U);
  a.send_cq.expect(2);
  EXPECT_TRUE(to.holds(1, 20000));
}

TEST_F(Reliable, AReadOfNoBytesSucceeds) {
  const auto [a, b] = connected_pair();
  ASSERT_OK(a.send({.id = 1, .opcode = VAPI_RDMA_READ, .remote = buffer(1).remote()}));
  const VAPI_wc_desc_t read = a.send_cq.expect(1);
  EXPECT_EQ(read.opcode, VAPI_CQE_SQ_RDMA_READ);
  EXPECT_EQ(read.byte_len, 0U);
}

TEST_F(Reliable, AtomicsWorkInHostOrderAndReturnTheOldValue) {
  const auto [a, b] = connected_pair();
  const Region target = buffer(8), fetched = buffer(8);
  const auto& word = *reinterpret_cast<const std::uint64_t*>(target.bytes.data());
  const auto& old = *reinterpret_cast<const std::uint64_t*>(fetched.bytes.data());
  const auto atomic = [&](VAPI_wr_opcode_t opcode, std::uint64_t operand, std::uint64_t swap) {
    return Send{.opcode = opcode,
                .entries = fetched.all(),
                .remote = target.remote(),
                .compare_add = operand,
                .swap = swap};
  };
  if (limits.atomic_cap == VAPI_ATOMIC_CAP_NONE) {
    EXPECT_RET(a.send(atomic(VAPI_ATOMIC_FETCH_AND_ADD, 1, 0)), VAPI_ENOSYS_ATOMIC);
    return;
  }
  ASSERT_OK(a.send(atomic(VAPI_ATOMIC_FETCH_AND_ADD, 0x1FF, 0)));
  const VAPI_wc_desc_t added = a.send_cq.expect(0);
  EXPECT_EQ(added.opcode, VAPI_CQE_SQ_FETCH_ADD);
  EXPECT_EQ(added.byte_len, 8U);
  ASSERT_OK(a.send(atomic(VAPI_ATOMIC_CMP_AND_SWP, 1, 2)));
  EXPECT_EQ(a.send_cq.expect(0).opcode, VAPI_CQE_SQ_COMP_SWAP);
  EXPECT_EQ(std::pair(old, word), std::pair(0x1FFUL, 0x1FFUL));
  ASSERT_OK(a.send(atomic(VAPI_ATOMIC_CMP_AND_SWP, 0x1FF, 0x0102030405060708)));
  a.send_cq.expect(0);
  EXPECT_EQ(std::pair(old, word), std::pair(0x1FFUL, 0x0102030405060708UL));
}

TEST_F(Reliable, AnErrorSetsOnlySomeFieldsAndFlushesTheRest) {
  const auto [a, b] = connected_pair();
  const Region from = buffer(8), closed = buffer(8, VAPI_EN_LOCAL_WRITE);
  ASSERT_OK(a.receive({.id = 4}));
  ASSERT_OK(a.send_list({
      {.id = 1,
       .opcode = VAPI_RDMA_WRITE,
       .entries = from.all(),
       .remote = from.remote(),
       .signalled = false},
      {.id = 2,
       .opcode = VAPI_RDMA_WRITE,
       .entries = from.all(),
       .remote = closed.remote(),
       .signalled = false},
      {.id = 3,
       .opcode = VAPI_RDMA_READ,
       .entries = from.all(),
       .remote = from.remote(),
       .signalled = false},
  }));
  const VAPI_wc_desc_t failed = a.send_cq.expect(2, VAPI_REM_ACCESS_ERR);
  EXPECT_EQ(failed.opcode, VAPI_CQE_SQ_SEND_DATA);
  EXPECT_EQ(failed.local_qp_num, a.address.qp);
  EXPECT_EQ(failed.free_res_count, 2U);
  EXPECT_FALSE(is_junk(failed.vendor_err_syndrome));
  EXPECT_TRUE(is_junk(failed.byte_len) && is_junk(failed.imm_data_valid) &&
              is_junk(failed.remote_node_addr));
  EXPECT_EQ(a.send_cq.expect(3, VAPI_WR_FLUSH_ERR).opcode, VAPI_CQE_SQ_SEND_DATA);
  EXPECT_EQ(a.receive_cq.expect(4, VAPI_WR_FLUSH_ERR).opcode, VAPI_CQE_RQ_SEND_DATA);
  EXPECT_EQ(a.state(), VAPI_ERR);
}

TEST_F(Reliable, TheQpsRightsLimitItsPeer) {
  const Region region = buffer(16);
  for (const auto& [opcode, right] :
       {std::pair{VAPI_RDMA_WRITE, VAPI_EN_REM_WRITE}, {VAPI_RDMA_READ, VAPI_EN_REM_READ}}) {
    const auto [a, b] = connected_pair();
    const Send request{.opcode = opcode, .entries = region.first(8), .remote = region.remote(8)};
    Transition rights{junk<VAPI_qp_attr_t>(), QP_ATTR_REMOTE_ATOMIC_FLAGS};
    for (const bool allowed : {true, false}) {
      rights.attr.remote_atomic_flags =
          allowed ? VAPI_rdma_atom_acl_t{right} : kEveryQpRight & ~right;
      ASSERT_OK(b.modify(rights));
      ASSERT_OK(a.send(request));
      EXPECT_EQ(a.send_cq.next().status == VAPI_SUCCESS, allowed) << VAPI_wr_opcode_sym(opcode);
    }
  }
}

TEST_F(Reliable, AMessageLongerThanItsReceiveFailsOnBothSides) {
  const auto [a, b] = connected_pair();
  const Region from = filled_buffer(64, 1), to = buffer(64);
  ASSERT_OK(b.receive({.id = 1, .entries = to.first(8), .signalled = false}));
  ASSERT_OK(a.send({.id = 2, .entries = from.all()}));
  const VAPI_wc_status_t receivers = b.receive_cq.next().status, senders = a.send_cq.next().status;
  // Soft-RoCE reports both as errors of operation.
  EXPECT_EQ(receivers, on_device("rxe") ? VAPI_LOC_QP_OP_ERR : VAPI_LOC_LEN_ERR);
  EXPECT_EQ(senders, on_device("rxe") ? VAPI_REM_OP_ERR : VAPI_REM_INV_REQ_ERR);
  EXPECT_TRUE(to.is_zero(8));
}

TEST_F(Reliable, AFiniteWaitForAReceiveEnds) {
  const auto [a, b] = pair_with([](VAPI_qp_attr_t& attr) { attr.rnr_retry = 0; });
  ASSERT_OK(a.send({.id = 1}));
  a.send_cq.expect(1, VAPI_RNR_RETRY_EXC_ERR);
}

TEST_F(Reliable, AnEndlessWaitForAReceiveOutlastsTheOtherRetries) {
  std::vector<std::pair<Qp, Qp>> pairs(8);
  for (auto& pair : pairs) {
    pair = connected_pair();
    ASSERT_OK(pair.first.send({.id = 1}));
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(on_device("rxe") ? 2000 : 600));
  for (const auto& [a, b] : pairs) {
    ASSERT_OK(b.receive());
    a.send_cq.expect(1);
  }
}

TEST_F(Reliable, ASendToAQpThatIsGoneRunsOutOfRetries) {
  const auto [a, b] = pair_with([](VAPI_qp_attr_t& attr) {
    attr.timeout = 10;
    attr.retry_count = 1;
  });
  ASSERT_OK(VAPI_destroy_qp(hca, b.handle));
  ASSERT_OK(a.send({.id = 1}));
  a.send_cq.expect(1, VAPI_RETRY_EXC_ERR);
}

TEST(TwoProcesses, ConnectByLidAndQpNumberAlone) {
  constexpr std::size_t kSize = 100'000;
  Peer peer([](const Channel& parent) {
    Hca side;
    const Qp qp = side.create_qp();
    const Region mine = side.filled_buffer(kSize, 1);
    qp.connect(parent.exchange(qp.address));
    must(qp.receive({.id = 1, .entries = mine.all()}));
    parent.send(mine.remote());
    qp.receive_cq.expect(1);
    EXPECT_TRUE(mine.holds(2, kSize));
    parent.meet();
  });
  Hca side;
  const Qp qp = side.create_qp();
  const Region mine = side.buffer(kSize);
  qp.connect(peer.exchange(qp.address));
  ASSERT_OK(qp.send({.id = 1,
                     .opcode = VAPI_RDMA_READ,
                     .entries = mine.all(),
                     .remote = peer.receive<Remote>()}));
  qp.send_cq.expect(1);
  EXPECT_TRUE(mine.holds(1, kSize));
  mine.fill(2);
  ASSERT_OK(qp.send({.id = 2, .entries = mine.all()}));
  qp.send_cq.expect(2);
  peer.meet();
  EXPECT_TRUE(peer.succeeds());
}

}  // namespace
}  // namespace tests
