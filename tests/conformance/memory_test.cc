// Memory regions and windows: what registering reports, and what the keys then allow.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "tests/support/hca.h"

namespace tests {
namespace {

using ::testing::AnyOf;

class Memory : public VapiTest {
 protected:
  // The status of one operation on a connection of its own, since a failure ends that.
  VAPI_wc_status_t status_of(const Send& request, VAPI_pd_hndl_t target_pd) {
    const auto [a, b] = connected_pair({}, {.pd = target_pd});
    must(a.send(request));
    return a.send_cq.next().status;
  }
  VAPI_wc_status_t write(Remote to, std::size_t length = 8,
                         std::optional<VAPI_pd_hndl_t> target_pd = {}) {
    return status_of({.opcode = VAPI_RDMA_WRITE, .entries = source_.first(length), .remote = to},
                     target_pd.value_or(pd));
  }
  VAPI_wc_status_t read(Remote from) {
    return status_of({.opcode = VAPI_RDMA_READ, .entries = buffer(8).all(), .remote = from}, pd);
  }

  VAPI_ret_t reregister(Region& region, VAPI_mr_change_t change, VAPI_mr_t request) {
    const VAPI_ret_t result =
        VAPI_reregister_mr(hca, region.handle, change, &request, &region.handle, &reply_);
    region.rkey = reply_.r_key;
    on_teardown([hca = hca, handle = region.handle] { VAPI_deregister_mr(hca, handle); });
    return result;
  }

  const Region source_ = filled_buffer(64, 1);
  VAPI_mr_t reply_ = junk<VAPI_mr_t>();
};

TEST_F(Memory, TheReplyAndTheQueryRepeatTheRequestUnrounded) {
  VAPI_mr_t request =
      region_request(memory(9000).subspan(13, 5001), VAPI_EN_LOCAL_WRITE | VAPI_EN_REMOTE_READ);
  VAPI_mr_hndl_t handle;
  ASSERT_OK(VAPI_register_mr(hca, &request, &handle, &reply_));
  auto queried = junk<VAPI_mr_t>();
  VAPI_virt_addr_t start, size;
  EXPECT_OK(VAPI_query_mr(hca, handle, &queried, &start, &size));
  for (const VAPI_mr_t& found : {reply_, queried}) {
    EXPECT_EQ(std::tuple(found.type, found.start, found.size, found.pd_hndl, found.acl),
              std::tuple(VAPI_MR, request.start, 5001U, pd, request.acl));
    EXPECT_EQ(std::pair(found.l_key, found.r_key), std::pair(reply_.l_key, reply_.r_key));
    EXPECT_EQ(std::tuple(found.pbuf_list_len, found.pbuf_list_p, found.iova_offset),
              std::tuple(0U, nullptr, 0U));
  }
  EXPECT_EQ(std::pair(start, size), std::pair(request.start, request.size));
  EXPECT_OK(VAPI_deregister_mr(hca, handle));
}

TEST_F(Memory, ABadRequestHasItsOwnCode) {
  const auto bytes = memory(64);
  VAPI_mr_t window = region_request(bytes);
  window.type = VAPI_MW;
  EXPECT_RET(try_region(window), VAPI_EINVAL_PARAM);
  EXPECT_RET(try_region(region_request(bytes.first(0))), VAPI_EINVAL_LEN);
  EXPECT_RET(try_region(region_request(bytes, VAPI_EN_REMOTE_WRITE)), VAPI_EINVAL_ACL);
  EXPECT_RET(try_region(region_request(bytes, VAPI_EN_REMOTE_ATOM)), VAPI_EINVAL_ACL);
  EXPECT_OK(try_region(region_request(bytes, VAPI_EN_MEMREG_BIND)));
  EXPECT_OK(try_region(region_request(bytes, VAPI_EN_LOCAL_WRITE | 0xFFFFFFE0)));
}

TEST_F(Memory, PagesMustExistAndAllowTheAccess) {
  const auto bytes = memory(3 * PAGESIZE);
  ASSERT_EQ(mprotect(bytes.data(), PAGESIZE, PROT_READ), 0);
  EXPECT_OK(try_region(region_request(bytes, VAPI_EN_REMOTE_READ)));
  EXPECT_RET(try_region(region_request(bytes, VAPI_EN_LOCAL_WRITE)), VAPI_EINVAL_ACL);
  VAPI_mr_t unmapped = region_request(bytes);
  unmapped.start = PAGESIZE;
  EXPECT_THAT(try_region(unmapped), AnyOf(VAPI_ENOMEM, VAPI_EINVAL_VA, VAPI_EINVAL_ACL));
  unmapped.start = ~0UL - 10;
  EXPECT_LT(try_region(unmapped), 0);
}

TEST_F(Memory, APeerReachesExactlyTheRegionsBytesRightsAndDomain) {
  const Region whole = buffer(64);
  const Region part = register_region(
      region_request(whole.bytes.subspan(8, 16), VAPI_EN_LOCAL_WRITE | VAPI_EN_REMOTE_WRITE));
  EXPECT_EQ(write({part.remote().address - 1, part.rkey}), VAPI_REM_ACCESS_ERR);
  EXPECT_EQ(write(part.remote(), 17), VAPI_REM_ACCESS_ERR);
  EXPECT_EQ(write(part.remote(), 8, create_pd()), VAPI_REM_ACCESS_ERR);
  EXPECT_EQ(read(part.remote()), VAPI_REM_ACCESS_ERR);
  EXPECT_TRUE(whole.is_zero());
  EXPECT_EQ(write(part.remote(), 16), VAPI_SUCCESS);
  EXPECT_TRUE(part.holds(1, 16));
  ASSERT_OK(VAPI_deregister_mr(hca, part.handle));
  EXPECT_EQ(write(part.remote()), VAPI_REM_ACCESS_ERR);
}

TEST_F(Memory, ALocalEntryOutsideItsRegionFails) {
  // Large, since a small payload may be sent inline and its key never looked at.
  const Region from = buffer(2000), to = buffer(4000);
  EXPECT_EQ(
      status_of({.opcode = VAPI_RDMA_WRITE, .entries = from.first(2001), .remote = to.remote()},
                pd),
      VAPI_LOC_PROT_ERR);
  EXPECT_EQ(
      status_of({.opcode = VAPI_RDMA_READ, .entries = buffer(8, 0).all(), .remote = to.remote()},
                pd),
      VAPI_LOC_PROT_ERR);
}

TEST_F(Memory, ReregisteringChangesOnlyWhatIsNamed) {
  Region region = buffer(64, VAPI_EN_LOCAL_WRITE);
  auto request = junk<VAPI_mr_t>();
  request.type = VAPI_MR;
  request.acl = kEveryRegionRight;
  ASSERT_OK(reregister(region, VAPI_MR_CHANGE_ACL, request));
  EXPECT_EQ(write(region.remote()), VAPI_SUCCESS);

  const Remote old = region.remote();
  region.bytes = memory(128);
  ASSERT_OK(reregister(region, VAPI_MR_CHANGE_TRANS, region_request(region.bytes, 0)));
  EXPECT_EQ(write(region.remote(120)), VAPI_SUCCESS);
  EXPECT_EQ(write(old), VAPI_REM_ACCESS_ERR);

  request.pd_hndl = create_pd();
  ASSERT_OK(reregister(region, VAPI_MR_CHANGE_PD, request));
  EXPECT_EQ(std::tuple(reply_.size, reply_.pd_hndl, reply_.acl),
            std::tuple(128U, request.pd_hndl, kEveryRegionRight));
  EXPECT_EQ(write(region.remote()), VAPI_REM_ACCESS_ERR);
  EXPECT_EQ(write(region.remote(), 8, request.pd_hndl), VAPI_SUCCESS);
  EXPECT_RET(
      reregister(region, VAPI_MR_CHANGE_ACL, region_request(region.bytes, VAPI_EN_REMOTE_WRITE)),
      VAPI_EINVAL_ACL);
}

TEST_F(Memory, ASharedRegionCoversTheSamePagesAndOutlivesTheFirst) {
  const Region first = buffer(64, VAPI_EN_LOCAL_WRITE);
  VAPI_mr_t request = region_request(first.bytes);
  VAPI_mr_hndl_t shared;
  EXPECT_RET(VAPI_register_smr(hca, VAPI_INVAL_HNDL, &request, &shared, &reply_),
             VAPI_EINVAL_MR_HNDL);
  ASSERT_OK(VAPI_register_smr(hca, first.handle, &request, &shared, &reply_));
  EXPECT_EQ(request.type, VAPI_MSHAR);
  EXPECT_OK(VAPI_deregister_mr(hca, first.handle));
  EXPECT_EQ(write({reply_.start, reply_.r_key}, 64), VAPI_SUCCESS);
  EXPECT_TRUE(first.holds(1, 64));
  EXPECT_OK(VAPI_deregister_mr(hca, shared));
}

class Window : public Memory {
 protected:
  Window() {
    must(VAPI_alloc_mw(hca, pd, &window_, &key_));
    on_teardown([hca = hca, window = window_] { VAPI_dealloc_mw(hca, window); });
  }

  VAPI_ret_t bind(std::size_t offset, std::size_t size,
                  VAPI_comp_type_t signalling = VAPI_SIGNALED) {
    const VAPI_mw_bind_t range{region_.lkey, region_.remote(offset).address, size,
                               VAPI_EN_REMOTE_WRITE};
    return VAPI_bind_mw(hca, window_, &range, pair_.first.handle, 7, signalling, &key_);
  }
  Remote at(std::size_t offset) const { return {region_.remote(offset).address, key_}; }

  const Region region_ = buffer(64, VAPI_EN_LOCAL_WRITE | VAPI_EN_MEMREG_BIND);
  const std::pair<Qp, Qp> pair_ = connected_pair();
  const Cq& cq_ = pair_.first.send_cq;
  VAPI_mw_hndl_t window_ = VAPI_INVAL_HNDL;
  VAPI_rkey_t key_ = 0;
};

TEST_F(Window, GrantsOnlyWhatItsLastBindNames) {
  EXPECT_EQ(write(at(8)), VAPI_REM_ACCESS_ERR);
  ASSERT_OK(bind(8, 16));
  EXPECT_EQ(cq_.expect(7).opcode, VAPI_CQE_SQ_BIND_MRW);
  Remote first = at(8);
  VAPI_pd_hndl_t domain;
  ASSERT_OK(VAPI_query_mw(hca, window_, &first.key, &domain));
  EXPECT_EQ(std::pair(first.key, domain), std::pair(key_, pd));
  // Soft-RoCE checks the bounds of the region only.
  EXPECT_EQ(write(first, on_device("rxe") ? 57 : 17), VAPI_REM_ACCESS_ERR);
  EXPECT_EQ(read(first), VAPI_REM_ACCESS_ERR);
  EXPECT_EQ(write(first, 16), VAPI_SUCCESS);
  EXPECT_TRUE(region_.holds(1, 16, 8));

  ASSERT_OK(bind(0, 64));
  cq_.expect(7);
  EXPECT_EQ(write(first), VAPI_REM_ACCESS_ERR);
  EXPECT_EQ(write(at(56)), VAPI_SUCCESS);
}

TEST_F(Window, KeepsItsRegionUntilItIsUnbound) {
  ASSERT_OK(bind(0, 64));
  cq_.expect(7);
  EXPECT_RET(VAPI_deregister_mr(hca, region_.handle), VAPI_EBUSY);
  const Remote bound = at(0);
  EXPECT_EQ(write(bound), VAPI_SUCCESS);
  ASSERT_OK(bind(0, 0));
  cq_.expect(7);
  EXPECT_EQ(write(bound), VAPI_REM_ACCESS_ERR);
  EXPECT_OK(VAPI_deregister_mr(hca, region_.handle));
}

TEST_F(Window, ABindTakesItsTurnAmongTheSends) {
  const auto& [a, b] = pair_;
  // Soft-RoCE stalls on a bind behind a send that waits for a receive.
  if (on_device("rxe")) must(b.receive_list({{}, {}}));
  ASSERT_OK(a.send({.id = 1}));
  ASSERT_OK(bind(0, 64, VAPI_UNSIGNALED));
  ASSERT_OK(a.send({.id = 2}));
  ASSERT_OK(b.receive_list({{}, {}}));
  cq_.expect(1);
  EXPECT_EQ(cq_.expect(2).free_res_count, 2U);
  EXPECT_EQ(write(at(0)), VAPI_SUCCESS);
}

TEST_F(Window, CannotReachBeyondItsRegion) {
  const VAPI_ret_t posted = bind(32, 64);
  if (posted == VAPI_OK) cq_.expect(7, VAPI_MW_BIND_ERR);
  EXPECT_THAT(posted, AnyOf(VAPI_OK, VAPI_EINVAL_PARAM));
  EXPECT_EQ(write(at(64)), VAPI_REM_ACCESS_ERR);
}

}  // namespace
}  // namespace tests
