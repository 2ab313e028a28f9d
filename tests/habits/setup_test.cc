// How old programs find an adapter, size their queues, connect and register memory.
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <set>

#include "tests/support/events.h"
#include "tests/support/hca.h"
#include "tests/support/peer.h"

namespace tests {
namespace {

TEST(OpeningHabit, ListsWithSizeZeroAndInsistsOnEagain) {
  u_int32_t count = 0;
  EXPECT_RET(EVAPI_list_hcas(0, &count, nullptr), VAPI_EAGAIN);
  EXPECT_EQ(count, 1U);
}

TEST(OpeningHabit, ListsIntoAFewSlotsAndUsesEveryHca) {
  for (const u_int32_t slots : {2, 10}) {
    VAPI_hca_id_t names[10];
    u_int32_t count = 0;
    ASSERT_OK(EVAPI_list_hcas(slots, &count, names));
    ASSERT_EQ(count, 1U);
    VAPI_hca_hndl_t hca;
    ASSERT_OK(EVAPI_get_hca_hndl(names[0], &hca));
    EXPECT_OK(EVAPI_release_hca_hndl(hca));
  }
}

TEST(OpeningHabit, HardCodesInfiniHost0AndPort1) { EXPECT_EQ(Hca().port.state, PORT_ACTIVE); }

TEST(OpeningHabit, KeepsTheHandleOfOpenAndClosesAfterReleasing) {
  VAPI_hca_hndl_t hca;
  if (VAPI_open_hca(first_hca_name, &hca) != VAPI_OK) {
    ASSERT_OK(EVAPI_get_hca_hndl(first_hca_name, &hca));
  }
  VAPI_pd_hndl_t pd;
  ASSERT_OK(VAPI_alloc_pd(hca, &pd));
  EXPECT_OK(VAPI_dealloc_pd(hca, pd));
  EXPECT_OK(EVAPI_release_hca_hndl(hca));
  EXPECT_THAT(VAPI_close_hca(hca), ::testing::AnyOf(VAPI_OK, VAPI_EINVAL_HCA_HNDL));
  EXPECT_EQ(Hca().port.state, PORT_ACTIVE);
}

TEST(OpeningHabit, TakesEqualLidsToMeanTheSameHostAndSkipsZero) {
  Peer peer([](const Channel& parent) { parent.send(Hca().port.lid); });
  const auto lid = peer.receive<IB_lid_t>();
  EXPECT_EQ(lid, Hca().port.lid);
  EXPECT_NE(lid, 0);
  EXPECT_TRUE(peer.succeeds());
}

class SetupHabit : public VapiTest {
 protected:
  // Connects a pair with `change` applied to every step, and sends a message.
  template <typename Change>
  std::pair<Qp, Qp> connect_with(Change change) {
    const Qp a = create_qp(), b = create_qp();
    for (const auto& [qp, peer] : {std::pair{a, b}, {b, a}}) {
      for (const VAPI_qp_state_t state : {VAPI_INIT, VAPI_RTR, VAPI_RTS}) {
        Transition step = transition(VAPI_TS_RC, state, peer.address);
        change(step.attr);
        must(qp.modify(step));
      }
    }
    deliver(a, b);
    return {a, b};
  }

  static auto fields(const VAPI_qp_cap_t& cap) {
    return std::tuple(cap.max_oust_wr_sq, cap.max_oust_wr_rq, cap.max_sg_size_sq,
                      cap.max_sg_size_rq, cap.max_inline_data_sq);
  }
};

TEST_F(SetupHabit, TestsResultsWithLessThanZero) {
  VAPI_wc_desc_t completion;
  EXPECT_LT(VAPI_poll_cq(hca, create_cq().handle, &completion), 0);
  EXPECT_LT(create_qp().send(), 0);
  EXPECT_LT(try_region(region_request({})), 0);
}

TEST_F(SetupHabit, UsesItsOwnInvalidHandleAndZeroesARequestToSignalIt) {
  EXPECT_RET(VAPI_destroy_qp(hca, 0xFFFFFFFF), VAPI_EINVAL_QP_HNDL);
  const auto [a, b] = connected_pair();
  VAPI_sr_desc_t request{};
  request.opcode = VAPI_SEND;
  ASSERT_OK(b.receive());
  ASSERT_OK(VAPI_post_sr(hca, a.handle, &request));
  a.send_cq.expect(0);
}

TEST_F(SetupHabit, RefusesFirmwareBelowVersion3) { EXPECT_GE(vendor.fw_ver >> 32, 3U); }

TEST_F(SetupHabit, AsksForEveryReportedMaximumAtOnce) {
  const QpShape largest{.send_depth = limits.max_qp_ous_wr,
                        .receive_depth = limits.max_qp_ous_wr,
                        .entries = limits.max_num_sg_ent,
                        .cq = create_cq(limits.max_num_ent_cq)};
  const auto [a, b] = connected_pair(largest, {});
  EXPECT_EQ(a.cap.max_oust_wr_sq, limits.max_qp_ous_wr);
  EXPECT_GE(a.cap.max_sg_size_sq, limits.max_num_sg_ent);
  deliver(a, b);
  deliver(b, a);
}

TEST_F(SetupHabit, AsksForThousandsOfRequestsWithDozensOfEntries) {
  for (auto [depth, entries] : {std::pair{5000U, 20U}, {6400U, 30U}}) {
    const auto [a, b] = connected_pair(
        {.send_depth = depth, .receive_depth = depth, .entries = entries, .cq = create_cq(100000)},
        {});
    EXPECT_EQ(a.cap.max_oust_wr_sq, depth);
    if (on_device("irdma-roce")) {  // It gathers less, and the grant says so.
      EXPECT_RET(a.send({.entries = Entries(entries, buffer(1).entry(0, 1))}), VAPI_EINVAL_SG_NUM);
      entries = a.cap.max_sg_size_sq;
    }
    const Region from = filled_buffer(entries, 1), to = buffer(entries);
    Entries bytes;
    for (u_int32_t i = 0; i < entries; ++i) bytes.push_back(from.entry(i, 1));
    deliver(a, b, {.entries = bytes}, to.all());
    EXPECT_TRUE(to.holds(1, entries));
    bytes.clear();
    for (u_int32_t i = 0; i < entries; ++i) bytes.push_back(to.entry(i, 1));
    from.fill(2);
    deliver(b, a, {.entries = from.all()}, bytes);
    EXPECT_TRUE(to.holds(2, entries));
  }
}

TEST_F(SetupHabit, LeavesTheInlineSizeUnsetAndReadsItBack) {
  const auto [a, b] = connected_pair();
  EXPECT_EQ(a.query().attr.cap.max_inline_data_sq, a.cap.max_inline_data_sq);
  ASSERT_LT(a.cap.max_inline_data_sq, 65536U);
  const Region region = buffer(a.cap.max_inline_data_sq);
  ASSERT_OK(b.receive({.entries = buffer(65536).all()}));
  ASSERT_OK(a.send_inline({.entries = region.all()}));
  EXPECT_EQ(b.receive_cq.expect(0).byte_len, a.cap.max_inline_data_sq);
}

TEST_F(SetupHabit, PassesItsOnlyCopyOfTheCapacitiesToModify) {
  const Qp qp = create_qp();
  for (const VAPI_qp_state_t state :
       {VAPI_INIT, VAPI_RTR, VAPI_RTS, VAPI_SQD, VAPI_ERR, VAPI_RESET}) {
    Transition step = transition(VAPI_TS_RC, state, qp.address);
    auto cap = junk<VAPI_qp_cap_t>();
    ASSERT_OK(VAPI_modify_qp(hca, qp.handle, &step.attr, &step.mask, &cap));
    EXPECT_EQ(fields(cap), fields(qp.cap));
  }
}

TEST_F(SetupHabit, QueriesWithAnEmptyOrStaleMask) {
  const Qp qp = connected_pair().first;
  for (const VAPI_qp_attr_mask_t mask : {0U, ~0U}) {
    Transition found{junk<VAPI_qp_attr_t>(), mask};
    VAPI_qp_init_attr_t created;
    ASSERT_OK(VAPI_query_qp(hca, qp.handle, &found.attr, &found.mask, &created));
    EXPECT_EQ(found.mask, qp.query().mask);
    EXPECT_EQ(fields(found.attr.cap), fields(qp.cap));
  }
}

TEST_F(SetupHabit, SetsRetryCountsAndATimeoutOutOfRange) {
  for (const u_int8_t retries : {20, 200, 255}) {
    const auto [a, b] = connect_with([&](VAPI_qp_attr_t& attr) {
      attr.retry_count = attr.rnr_retry = retries;
      attr.timeout = 32;
    });
    // 200 has no bits in the three-bit field, and must not become "no retries".
    ASSERT_OK(a.send({.id = 1}));
    EXPECT_TRUE(a.send_cq.stays_empty());
    ASSERT_OK(b.receive());
    a.send_cq.expect(1);
  }
}

TEST_F(SetupHabit, SetsReadDepthsThatDoNotMatchOrAreZero) {
  connect_with([](VAPI_qp_attr_t& attr) { attr.ous_dst_rd_atom = attr.qp_ous_rd_atom = 0; });
  const Region from = filled_buffer(64, 1), to = buffer(64);
  for (const auto& depths : {std::pair{128, 4}, {10, 5}}) {
    const Qp qp = connect_with([&](VAPI_qp_attr_t& attr) {
                    std::tie(attr.ous_dst_rd_atom, attr.qp_ous_rd_atom) = depths;
                  }).first;
    ASSERT_OK(qp.send_list(std::vector(
        16, Send{.opcode = VAPI_RDMA_READ, .entries = to.all(), .remote = from.remote()})));
    for (int i = 0; i < 16; ++i) qp.send_cq.expect(0);
  }
  EXPECT_TRUE(to.holds(1, 64));
}

TEST_F(SetupHabit, SetsTheStaticRateToAnInterPacketDelay) {
  for (const IB_static_rate_t delay : {1, 2}) {
    const Qp qp = connect_with([&](VAPI_qp_attr_t& attr) { attr.av.static_rate = delay; }).first;
    EXPECT_NE(qp.query().attr.av.static_rate, 0);
  }
}

TEST_F(SetupHabit, LeavesUnusedFieldsUnset) {
  const auto [a, b] = connected_pair();
  VAPI_sr_desc_t request = Send{}.descriptor();
  ASSERT_TRUE(is_junk(request.remote_ah) && is_junk(request.r_key) && is_junk(request.sg_lst_p));
  ASSERT_TRUE(is_junk(qp_request({}, a.send_cq, a.send_cq).rdd_hndl) &&
              is_junk(region_request({}).l_key));
  EXPECT_EQ(deliver(a, b, {.entries = buffer(1).all()}, buffer(1).all()).byte_len, 1U);
}

TEST_F(SetupHabit, MovesAQpToSqdBeforeClosingIt) {
  for (const VAPI_ts_type_t transport : {VAPI_TS_RC, VAPI_TS_UD}) {
    const Qp qp = connected_pair({.transport = transport}).first;
    EXPECT_OK(qp.move_to(VAPI_SQD));
    EXPECT_OK(VAPI_destroy_qp(hca, qp.handle));
  }
}

TEST_F(SetupHabit, AbortsOnAnyAsynchronousEvent) {
  const EventLog& log = EventLog::start(*this);
  const auto [a, b] = connected_pair();
  deliver(a, b);
  ASSERT_OK(a.move_to(VAPI_SQD));
  ASSERT_OK(b.move_to(VAPI_ERR));
  ASSERT_OK(VAPI_destroy_qp(hca, a.handle));
  EXPECT_TRUE(never([&] { return !log.events().empty(); }))
      << VAPI_event_record_sym(log.events()[0].type);
}

TEST_F(SetupHabit, CachesThousandsOfOverlappingRegionsAndReregistersInPlace) {
  const auto [a, b] = connected_pair();
  const auto bytes = memory(8192);
  std::set<VAPI_lkey_t> keys;
  Region region{};
  for (std::size_t i = 0; i < 2000; ++i) {
    region = register_region(region_request(bytes.subspan(i, 4096), VAPI_EN_LOCAL_WRITE));
    ASSERT_TRUE(keys.insert(region.lkey).second);
  }
  VAPI_mr_t record = region_request(bytes);
  ASSERT_OK(VAPI_reregister_mr(hca, region.handle, VAPI_MR_CHANGE_TRANS | VAPI_MR_CHANGE_ACL,
                               &record, &region.handle, &record));
  EXPECT_EQ(std::tuple(record.start, record.size, record.acl),
            std::tuple(address_of(bytes.data()), 8192U, kEveryRegionRight));
  EXPECT_OK(a.send({.opcode = VAPI_RDMA_WRITE,
                    .entries = filled_buffer(1, 1).all(),
                    .remote = {record.start + 8191, record.r_key}}));
  a.send_cq.expect(0);
  EXPECT_NE(bytes.back(), 0);
  EXPECT_OK(VAPI_deregister_mr(hca, region.handle));
}

// Gives this process the locked-memory limit of an ordinary user, root or not.
void limit_locked_memory(rlim_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  require(setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && syscall(SYS_capset, &header, none) == 0,
          "cannot set the limit");
}

TEST(MemoryHabit, RegistersEverMoreUntilThatFails) {
  Peer peer([](const Channel&) {
    limit_locked_memory(8 << 20);
    Hca side;
    // A device that locks nothing stops at the end of the usable pages.
    const auto bytes = side.memory(128 << 20);
    ASSERT_EQ(mprotect(&bytes[64 << 20], 64 << 20, PROT_NONE), 0);
    const auto largest = [&] {
      std::size_t size = PAGESIZE;
      while (size <= bytes.size() &&
             side.try_region(side.region_request(bytes.first(size))) == VAPI_OK)
        size *= 2;
      return size / 2;
    };
    const std::size_t first = largest();
    EXPECT_GE(first, 4U << 20);
    EXPECT_LE(first, 64U << 20);
    EXPECT_EQ(largest(), first);
  });
  EXPECT_TRUE(peer.succeeds());
}

}  // namespace
}  // namespace tests
