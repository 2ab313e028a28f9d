// An open adapter that makes objects through the public interface and destroys what is left of
// them.
//
//   TEST_F(Sends, Arrive) {  // using Sends = tests::VapiTest;
//     const auto [a, b] = connected_pair();
//     const Region from = buffer(8), to = buffer(8);
//     ASSERT_OK(b.receive({.id = 1, .entries = to.all()}));
//     ASSERT_OK(a.send({.id = 2, .entries = from.all()}));
//     EXPECT_EQ(b.receive_cq.expect(1).byte_len, 8U);
//   }
#pragma once

#include <gtest/gtest.h>
#include <vapi.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tests/support/check.h"
#include "tests/support/objects.h"
#include "tests/support/run.h"
#include "tests/support/wait.h"

namespace tests {

inline VAPI_hca_id_t first_hca_name = "InfiniHost0";  // Not const, since the calls take char*.

inline constexpr VAPI_mrw_acl_t kEveryRegionRight = VAPI_EN_LOCAL_WRITE | VAPI_EN_REMOTE_WRITE |
                                                    VAPI_EN_REMOTE_READ | VAPI_EN_REMOTE_ATOM |
                                                    VAPI_EN_MEMREG_BIND;

struct QpShape {
  VAPI_ts_type_t transport = VAPI_TS_RC;
  u_int32_t send_depth = 16;
  u_int32_t receive_depth = 16;
  u_int32_t entries = 1;
  VAPI_sig_type_t signalling = VAPI_SIGNAL_REQ_WR;
  std::optional<Cq> cq = {};  // for both queues; by default each has its own
  std::optional<Srq> srq = {};
  std::optional<VAPI_pd_hndl_t> pd = {};
};

class Hca {
 public:
  Hca();
  Hca(const Hca&) = delete;
  Hca& operator=(const Hca&) = delete;
  // Fails the test if the adapter cannot be released afterwards.
  ~Hca();

  // Requests with junk in the fields that a call must not read, for tests that call it themselves.
  VAPI_mr_t region_request(std::span<std::uint8_t> bytes,
                           VAPI_mrw_acl_t rights = kEveryRegionRight) const;
  VAPI_qp_init_attr_t qp_request(const QpShape& shape, const Cq& send_cq,
                                 const Cq& receive_cq) const;
  static VAPI_ud_av_t address_vector(IB_lid_t lid);

  // Zeroed, page-aligned memory that outlives every object.
  std::span<std::uint8_t> memory(std::size_t size);
  Region register_region(VAPI_mr_t request);
  Region buffer(std::size_t size, VAPI_mrw_acl_t rights = kEveryRegionRight);
  Region filled_buffer(std::size_t size, unsigned seed);

  VAPI_pd_hndl_t create_pd();
  Cq create_cq(VAPI_cqe_num_t size = 64);
  Srq create_srq(u_int32_t depth, u_int32_t entries = 1);
  Qp create_qp(const QpShape& shape = {});
  Qp create_qp(const QpShape& shape, const Cq& send_cq, const Cq& receive_cq);
  std::pair<Qp, Qp> connected_pair(const QpShape& shape = {}) {
    return connected_pair(shape, shape);
  }
  std::pair<Qp, Qp> connected_pair(const QpShape& first, const QpShape& second);
  Destination destination(Address peer);

  // The result of trying to create such a QP or region.
  VAPI_ret_t try_qp(VAPI_qp_init_attr_t request);
  VAPI_ret_t try_qp(const QpShape& shape);
  VAPI_ret_t try_region(VAPI_mr_t request);

  // Whether the device lacks the feature. If so, they check that asking for it is an error.
  bool refuses_uc();
  bool refuses_srq();

  // The handlers are cleared before anything that was made earlier is destroyed.
  EVAPI_compl_handler_hndl_t set_handler(const Cq& cq, VAPI_completion_event_handler_t handler,
                                         void* data = nullptr);
  void on_teardown(std::function<void()> step) { teardown_.push_back(std::move(step)); }

  // An object that outlives the adapter's threads, for handlers to use.
  template <typename T, typename... Arguments>
  T& keep(Arguments&&... arguments) {
    auto object = std::make_shared<T>(std::forward<Arguments>(arguments)...);
    kept_.push_back(object);
    return *object;
  }

  VAPI_hca_hndl_t hca = VAPI_INVAL_HNDL;
  VAPI_pd_hndl_t pd = VAPI_INVAL_HNDL;
  VAPI_hca_vendor_t vendor = junk<VAPI_hca_vendor_t>();
  VAPI_hca_cap_t limits = junk<VAPI_hca_cap_t>();
  VAPI_hca_port_t port = junk<VAPI_hca_port_t>();

 private:
  std::vector<std::function<void()>> teardown_;
  std::vector<std::span<std::uint8_t>> mappings_;
  std::vector<std::shared_ptr<void>> kept_;
};

class VapiTest : public ::testing::Test, public Hca {};

}  // namespace tests
