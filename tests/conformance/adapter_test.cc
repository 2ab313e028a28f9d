// Adapters, their ports and limits, and the checking of handles.
#include <gmock/gmock.h>

#include <bit>

#include "tests/support/events.h"
#include "tests/support/hca.h"

namespace tests {
namespace {

using ::testing::AnyOf;
using ::testing::Each;

VAPI_ret_t try_query(VAPI_hca_hndl_t hca) {
  VAPI_hca_port_t port;
  return VAPI_query_hca_port_prop(hca, 1, &port);
}

TEST(AdapterHandle, CountsReferencesAndIsTheSameEachTime) {
  VAPI_hca_hndl_t first, second;
  ASSERT_OK(EVAPI_get_hca_hndl(first_hca_name, &first));
  ASSERT_OK(EVAPI_get_hca_hndl(first_hca_name, &second));
  EXPECT_EQ(first, second);
  EXPECT_LT(first, 32U);
  EXPECT_OK(EVAPI_release_hca_hndl(first));
  EXPECT_OK(try_query(first));
  EXPECT_OK(EVAPI_release_hca_hndl(first));
  EXPECT_RET(try_query(first), VAPI_EINVAL_HCA_HNDL);
  EXPECT_RET(EVAPI_release_hca_hndl(first), VAPI_EINVAL_HCA_HNDL);
}

TEST(AdapterHandle, AnUnknownNameIsRefused) {
  VAPI_hca_id_t name = "InfiniHost9";
  VAPI_hca_hndl_t hca;
  EXPECT_RET(EVAPI_get_hca_hndl(name, &hca), VAPI_EINVAL_HCA_ID);
  EXPECT_RET(VAPI_open_hca(name, &hca), VAPI_EINVAL_HCA_ID);
  EXPECT_RET(EVAPI_open_hca(name, nullptr, nullptr), VAPI_EINVAL_HCA_ID);
  EXPECT_RET(EVAPI_close_hca(name), VAPI_EINVAL_HCA_ID);
}

TEST(AdapterHandle, TheLastReleaseIsRefusedWhileAnObjectExists) {
  VAPI_hca_hndl_t hca;
  ASSERT_OK(EVAPI_get_hca_hndl(first_hca_name, &hca));
  VAPI_pd_hndl_t pd;
  ASSERT_OK(VAPI_alloc_pd(hca, &pd));
  EXPECT_RET(EVAPI_release_hca_hndl(hca), VAPI_EBUSY);
  VAPI_cq_hndl_t cq;
  VAPI_cqe_num_t size;
  ASSERT_OK(VAPI_create_cq(hca, 1, &cq, &size));
  EXPECT_OK(VAPI_dealloc_pd(hca, pd));
  EXPECT_RET(EVAPI_release_hca_hndl(hca), VAPI_EBUSY);
  EXPECT_OK(VAPI_destroy_cq(hca, cq));
  EXPECT_OK(EVAPI_release_hca_hndl(hca));
}

TEST(AdapterHandle, AProfileThatIsRequiredMustFit) {
  EVAPI_hca_profile_t wanted{}, suggested{};
  wanted.num_qp = ~0U;
  wanted.require = TRUE;
  EXPECT_LT(EVAPI_open_hca(first_hca_name, &wanted, &suggested), 0);
  EXPECT_EQ(suggested.num_qp, Hca().limits.max_num_qp);
  suggested.require = TRUE;
  EXPECT_OK(EVAPI_open_hca(first_hca_name, &suggested, nullptr));
  EXPECT_OK(EVAPI_close_hca(first_hca_name));
}

TEST(AdapterList, GivesTheCountWithEagainOrTheNames) {
  u_int32_t count = 0;
  VAPI_hca_id_t names[4];
  EXPECT_RET(EVAPI_list_hcas(0, &count, nullptr), VAPI_EAGAIN);
  EXPECT_EQ(count, 1U);
  ASSERT_OK(EVAPI_list_hcas(4, &count, names));
  EXPECT_EQ(count, 1U);
  EXPECT_STREQ(names[0], "InfiniHost0");
  EXPECT_RET(EVAPI_list_hcas(0, &count, names), VAPI_EINVAL_PARAM);
  EXPECT_RET(EVAPI_list_hcas(4, &count, nullptr), VAPI_EINVAL_PARAM);
  EXPECT_RET(EVAPI_list_hcas(4, nullptr, names), VAPI_EINVAL_PARAM);
}

using Adapter = VapiTest;

TEST_F(Adapter, OpeningAgainIsBusyButWritesTheHandle) {
  auto again = junk<VAPI_hca_hndl_t>();
  EXPECT_RET(VAPI_open_hca(first_hca_name, &again), VAPI_EBUSY);
  EXPECT_EQ(again, hca);
  EXPECT_RET(EVAPI_open_hca(first_hca_name, nullptr, nullptr), VAPI_EBUSY);
}

TEST_F(Adapter, ClosingDoesNotDropTheCallersReference) {
  EXPECT_THAT(VAPI_close_hca(hca), AnyOf(VAPI_OK, VAPI_EBUSY));
  EXPECT_THAT(EVAPI_close_hca(first_hca_name), AnyOf(VAPI_OK, VAPI_EBUSY));
  const auto [a, b] = connected_pair();
  deliver(a, b);
}

TEST_F(Adapter, ReportsLimitsInTheOriginalsTerms) {
  EXPECT_EQ(limits.phys_port_num, 1);
  EXPECT_TRUE(std::has_single_bit(limits.page_size_cap));
  EXPECT_GE(limits.max_qp_ous_wr, 65535U);
  EXPECT_GE(limits.max_num_ent_cq, 131071U);
  EXPECT_GE(limits.max_qp_ous_rd_atom, 4);
  EXPECT_GE(limits.max_qp_init_rd_atom, 4);
  EXPECT_THAT(
      (std::vector<u_int32_t>{limits.max_ee_num, limits.max_rdd_num, limits.max_raw_ipv6_qp,
                              limits.max_raw_ethy_qp, limits.max_num_fmr, limits.max_ee_ous_rd_atom,
                              limits.flags & VAPI_AUTO_PATH_MIG_CAP}),
      Each(0U));
  EXPECT_RET(VAPI_query_hca_cap(hca, nullptr, &limits), VAPI_EINVAL_PARAM);
  EXPECT_RET(VAPI_query_hca_cap(hca, &vendor, nullptr), VAPI_EINVAL_PARAM);
}

TEST_F(Adapter, HasOneActivePortWithAUnicastLid) {
  EXPECT_EQ(port.state, PORT_ACTIVE);
  EXPECT_GE(port.lid, MIN_UC_LID);
  EXPECT_LE(port.lid, MAX_UC_LID);
  EXPECT_EQ(port.lmc, 0);
  EXPECT_GE(port.max_mtu, MTU1024);
  EXPECT_LE(port.max_mtu, MTU4096);
  EXPECT_GE(port.max_vl_num, VL0);
  EXPECT_LE(port.max_vl_num, VL0_14);
  EXPECT_RET(VAPI_query_hca_port_prop(hca, 0, &port), VAPI_EINVAL_PORT);
  EXPECT_RET(VAPI_query_hca_port_prop(hca, 2, &port), VAPI_EINVAL_PORT);
}

TEST_F(Adapter, AShortGidTableGetsTheLengthAndNoData) {
  u_int16_t length = 0;
  EXPECT_RET(VAPI_query_hca_gid_tbl(hca, 1, 0, &length, nullptr), VAPI_EAGAIN);
  ASSERT_EQ(length, port.gid_tbl_len);
  std::vector table(length, junk<std::array<u_int8_t, 16>>());
  auto* gids = reinterpret_cast<IB_gid_t*>(table.data());
  EXPECT_RET(VAPI_query_hca_gid_tbl(hca, 1, length - 1, &length, gids), VAPI_EAGAIN);
  EXPECT_TRUE(is_junk(table[0]));
  EXPECT_RET(VAPI_query_hca_gid_tbl(hca, 2, length, &length, gids), VAPI_EINVAL_PORT);
  ASSERT_OK(VAPI_query_hca_gid_tbl(hca, 1, port.gid_tbl_len, &length, gids));
  const bool link_local = gids[0][0] == 0xFE && gids[0][1] == 0x80;
  const bool ipv4_mapped = gids[0][10] == 0xFF && gids[0][11] == 0xFF;
  EXPECT_TRUE(link_local || (on_roce() && ipv4_mapped));
}

TEST_F(Adapter, AShortPkeyTableGetsTheLengthAndNoData) {
  u_int16_t length = 0;
  EXPECT_RET(VAPI_query_hca_pkey_tbl(hca, 1, 0, &length, nullptr), VAPI_EAGAIN);
  ASSERT_EQ(length, port.pkey_tbl_len);
  std::vector table(length, junk<VAPI_pkey_t>());
  EXPECT_RET(VAPI_query_hca_pkey_tbl(hca, 1, length - 1, &length, table.data()), VAPI_EAGAIN);
  EXPECT_TRUE(is_junk(table[0]));
  EXPECT_RET(VAPI_query_hca_pkey_tbl(hca, 0, length, &length, table.data()), VAPI_EINVAL_PORT);
  ASSERT_OK(VAPI_query_hca_pkey_tbl(hca, 1, port.pkey_tbl_len, &length, table.data()));
  EXPECT_EQ(table[0], 0xFFFF);
}

TEST_F(Adapter, WhatNeedsTheKernelIsRefused) {
  const Qp qp = create_qp({.transport = VAPI_TS_UD});
  VAPI_qp_init_attr_t request = qp_request({.transport = VAPI_TS_UD}, qp.send_cq, qp.send_cq);
  const auto special = [&](VAPI_special_qp_t kind) {
    VAPI_qp_hndl_t handle;
    return VAPI_get_special_qp(hca, 1, kind, &request, &handle, &request.cap);
  };
  EXPECT_RET(special(VAPI_REGULAR_QP), VAPI_EINVAL_PARAM);
  for (const auto kind : {VAPI_SMI_QP, VAPI_GSI_QP, VAPI_RAW_ETY_QP})
    EXPECT_RET(special(kind), VAPI_ENOSYS);

  VAPI_hca_attr_t attr{.reset_qkey_counter = 0,
                       .is_sm = 1,
                       .is_snmp_tun_sup = 0,
                       .is_dev_mgt_sup = 0,
                       .is_vendor_cls_sup = 0};
  VAPI_hca_attr_mask_t mask = HCA_ATTR_IS_SM;
  EXPECT_RET(VAPI_modify_hca_attr(hca, 1, &attr, &mask), VAPI_ENOSYS);
  char mad[IB_MAD_LEN] = {};
  EXPECT_RET(EVAPI_process_local_mad(hca, 1, 0, 0, mad, mad), VAPI_ENOSYS);
  VAPI_sr_desc_t send = Send{}.descriptor();
  EXPECT_RET(EVAPI_post_gsi_sr(hca, qp.handle, &send, 0), VAPI_ENOSYS);

  u_int32_t handle = 0;
  EXPECT_RET(EVAPI_k_get_cq_hndl(hca, qp.send_cq.handle, &handle), VAPI_ENOSYS);
  EXPECT_RET(EVAPI_k_get_qp_hndl(hca, qp.handle, &handle), VAPI_ENOSYS);
  EXPECT_RET(EVAPI_k_sync_qp_state(hca, qp.handle, VAPI_INIT), VAPI_ENOSYS);
  VAPI_phy_addr_t physical;
  void* mapped;
  EVAPI_devmem_info_t info;
  EXPECT_RET(EVAPI_alloc_map_devmem(hca, EVAPI_DEVMEM_EXT_DRAM, 64, 6, &physical, &mapped, &handle),
             VAPI_ENOSYS);
  EXPECT_RET(EVAPI_query_devmem(hca, EVAPI_DEVMEM_EXT_DRAM, 6, &info), VAPI_ENOSYS);
  EXPECT_RET(EVAPI_free_unmap_devmem(hca, 0), VAPI_ENOSYS);
}

TEST_F(Adapter, KeepsAPointerWithEachQpAndCq) {
  const Qp qp = create_qp();
  int first, second;
  void* found = &first;
  ASSERT_OK(EVAPI_get_priv_context4qp(hca, qp.handle, &found));
  EXPECT_EQ(found, nullptr);
  ASSERT_OK(EVAPI_set_priv_context4qp(hca, qp.handle, &first));
  ASSERT_OK(EVAPI_set_priv_context4cq(hca, qp.send_cq.handle, &second));
  ASSERT_OK(EVAPI_get_priv_context4qp(hca, qp.handle, &found));
  EXPECT_EQ(found, &first);
  ASSERT_OK(EVAPI_get_priv_context4cq(hca, qp.send_cq.handle, &found));
  EXPECT_EQ(found, &second);
  ASSERT_OK(EVAPI_get_priv_context4cq(hca, qp.receive_cq.handle, &found));
  EXPECT_EQ(found, nullptr);
}

class Handles : public VapiTest {
 protected:
  // Numbers that must not pass where `stale` once did.
  static std::vector<unsigned long> bad_handles(unsigned long stale, unsigned long other_kind) {
    return {stale, other_kind, VAPI_INVAL_HNDL, junk<unsigned long>(), ~0UL};
  }
};

TEST_F(Handles, ABadAdapterIsRefusedWithGoodObjects) {
  auto [a, b] = connected_pair();
  for (const VAPI_hca_hndl_t bad : {hca + 1, 32U, VAPI_INVAL_HNDL}) {
    a.hca = bad;
    VAPI_wc_desc_t completion;
    VAPI_pd_hndl_t new_pd;
    EXPECT_RET(a.send(), VAPI_EINVAL_HCA_HNDL);
    EXPECT_RET(a.receive(), VAPI_EINVAL_HCA_HNDL);
    EXPECT_RET(VAPI_poll_cq(bad, a.send_cq.handle, &completion), VAPI_EINVAL_HCA_HNDL);
    EXPECT_RET(VAPI_alloc_pd(bad, &new_pd), VAPI_EINVAL_HCA_HNDL);
    EXPECT_RET(VAPI_destroy_qp(bad, a.handle), VAPI_EINVAL_HCA_HNDL);
  }
}

TEST_F(Handles, ABadQpIsRefusedThoughItsPlaceIsReused) {
  Qp qp = create_qp();
  ASSERT_OK(VAPI_destroy_qp(hca, qp.handle));
  connected_pair();
  for (const auto bad : bad_handles(qp.handle, qp.send_cq.handle)) {
    qp.handle = bad;
    EXPECT_RET(qp.send(), VAPI_EINVAL_QP_HNDL);
    EXPECT_RET(qp.send_inline({}), VAPI_EINVAL_QP_HNDL);
    EXPECT_RET(qp.send_list({{}}), VAPI_EINVAL_QP_HNDL);
    EXPECT_RET(qp.receive(), VAPI_EINVAL_QP_HNDL);
    EXPECT_RET(qp.receive_list({{}}), VAPI_EINVAL_QP_HNDL);
    EXPECT_RET(qp.move_to(VAPI_ERR), VAPI_EINVAL_QP_HNDL);
    EXPECT_RET(EVAPI_set_priv_context4qp(hca, bad, nullptr), VAPI_EINVAL_QP_HNDL);
    EXPECT_RET(VAPI_destroy_qp(hca, bad), VAPI_EINVAL_QP_HNDL);
  }
}

TEST_F(Handles, ABadCqIsRefusedThoughItsPlaceIsReused) {
  Cq cq = create_cq();
  ASSERT_OK(VAPI_destroy_cq(hca, cq.handle));
  const Qp qp = create_qp();
  for (const auto bad : bad_handles(cq.handle, qp.handle)) {
    cq.handle = bad;
    VAPI_wc_desc_t completion;
    EXPECT_RET(VAPI_poll_cq(hca, bad, &completion), VAPI_EINVAL_CQ_HNDL);
    EXPECT_RET(EVAPI_poll_cq_block(hca, bad, 1, &completion), VAPI_EINVAL_CQ_HNDL);
    EXPECT_RET(EVAPI_peek_cq(hca, bad, 1), VAPI_EINVAL_CQ_HNDL);
    EXPECT_RET(VAPI_req_comp_notif(hca, bad, VAPI_NEXT_COMP), VAPI_EINVAL_CQ_HNDL);
    EXPECT_RET(VAPI_query_cq(hca, bad, &cq.size), VAPI_EINVAL_CQ_HNDL);
    EXPECT_RET(try_qp(qp_request({}, qp.send_cq, cq)), VAPI_EINVAL_CQ_HNDL);
    EXPECT_RET(VAPI_destroy_cq(hca, bad), VAPI_EINVAL_CQ_HNDL);
  }
}

TEST_F(Handles, ABadDomainIsRefusedThoughItsPlaceIsReused) {
  const VAPI_pd_hndl_t stale = create_pd();
  ASSERT_OK(VAPI_dealloc_pd(hca, stale));
  create_pd();
  VAPI_mr_t request = region_request(memory(64));
  VAPI_ud_av_t vector = address_vector(port.lid);
  for (const auto bad : bad_handles(stale, create_cq().handle)) {
    request.pd_hndl = bad;
    unsigned long handle;
    EXPECT_RET(try_region(request), VAPI_EINVAL_PD_HNDL);
    EXPECT_RET(try_qp(QpShape{.pd = bad}), VAPI_EINVAL_PD_HNDL);
    EXPECT_RET(VAPI_create_addr_hndl(hca, bad, &vector, &handle), VAPI_EINVAL_PD_HNDL);
    EXPECT_RET(VAPI_alloc_mw(hca, bad, &handle, &request.r_key), VAPI_EINVAL_PD_HNDL);
    EXPECT_RET(VAPI_dealloc_pd(hca, bad), VAPI_EINVAL_PD_HNDL);
  }
}

TEST_F(Handles, TheOtherKindsAreCheckedToo) {
  const Region region = buffer(64);
  ASSERT_OK(VAPI_deregister_mr(hca, region.handle));
  buffer(64);
  EXPECT_RET(VAPI_deregister_mr(hca, region.handle), VAPI_EINVAL_MR_HNDL);
  EXPECT_RET(VAPI_deregister_mr(hca, VAPI_INVAL_HNDL), VAPI_EINVAL_MR_HNDL);

  const Destination stale = destination({port.lid, 0});
  ASSERT_OK(VAPI_destroy_addr_hndl(hca, stale.address));
  for (const auto bad : bad_handles(stale.address, pd)) {
    EXPECT_RET(VAPI_destroy_addr_hndl(hca, bad), VAPI_EINVAL_AV_HNDL);
    EXPECT_RET(VAPI_dealloc_mw(hca, bad), VAPI_EINVAL_MW_HNDL);
    EXPECT_RET(VAPI_destroy_srq(hca, bad), VAPI_EINVAL_SRQ_HNDL);
    EXPECT_RET((Srq{hca, bad, {}}.receive()), VAPI_EINVAL_SRQ_HNDL);
  }
}

using Destroying = VapiTest;

TEST_F(Destroying, ADomainWithAnyMemberIsBusy) {
  const VAPI_pd_hndl_t domain = pd = create_pd();
  const auto expect_busy_until = [&](auto destroy, auto handle) {
    EXPECT_RET(VAPI_dealloc_pd(hca, domain), VAPI_EBUSY);
    EXPECT_OK(destroy(hca, handle));
  };
  expect_busy_until(VAPI_destroy_qp, create_qp().handle);
  expect_busy_until(VAPI_deregister_mr, buffer(1).handle);
  expect_busy_until(VAPI_destroy_addr_hndl, destination({port.lid, 0}).address);
  if (!refuses_srq()) expect_busy_until(VAPI_destroy_srq, create_srq(4).handle);
  VAPI_mw_hndl_t window;
  VAPI_rkey_t key;
  ASSERT_OK(VAPI_alloc_mw(hca, domain, &window, &key));
  expect_busy_until(VAPI_dealloc_mw, window);
  EXPECT_OK(VAPI_dealloc_pd(hca, domain));
}

TEST_F(Destroying, ACqWithAQpOrAHandlerIsBusy) {
  const Qp qp = create_qp();
  EXPECT_RET(VAPI_destroy_cq(hca, qp.send_cq.handle), VAPI_EBUSY);
  EXPECT_RET(VAPI_destroy_cq(hca, qp.receive_cq.handle), VAPI_EBUSY);
  on_completion(*this, qp.send_cq);
  ASSERT_OK(VAPI_destroy_qp(hca, qp.handle));
  EXPECT_OK(VAPI_destroy_cq(hca, qp.receive_cq.handle));
  EXPECT_RET(VAPI_destroy_cq(hca, qp.send_cq.handle), VAPI_EBUSY);
  EXPECT_OK(EVAPI_clear_comp_eventh(hca, qp.send_cq.handle));
  EXPECT_OK(VAPI_destroy_cq(hca, qp.send_cq.handle));
}

TEST_F(Destroying, AFailedCreationHoldsOnToNothing) {
  const Cq cq = create_cq();
  const VAPI_pd_hndl_t domain = create_pd();
  EXPECT_RET(try_qp(qp_request({.entries = 1000, .pd = domain}, cq, cq)), VAPI_E2BIG_SG_NUM);
  EXPECT_RET(try_qp(qp_request({.pd = domain}, cq, {hca, VAPI_INVAL_HNDL, 0})),
             VAPI_EINVAL_CQ_HNDL);
  EXPECT_OK(VAPI_destroy_cq(hca, cq.handle));
  EXPECT_OK(VAPI_dealloc_pd(hca, domain));
}

}  // namespace
}  // namespace tests
