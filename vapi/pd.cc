// Protection domains.
#include <vapi.h>

#include "vapi/objects.h"

namespace vapi {
namespace {

constexpr std::uint32_t kDefaultAddressesPerPd = 256;

VAPI_ret_t alloc_pd(const char* name, VAPI_hca_hndl_t hca, std::uint32_t addresses,
                    VAPI_pd_hndl_t* handle) {
  if (addresses == EVAPI_DEFAULT_AVS_PER_PD) addresses = kDefaultAddressesPerPd;
  return control_call(name, {{"hca", hca}, {"max_num_avs", addresses}, {"pd", out(handle)}}, [&] {
    auto slot = table<Pd>.reserve(hca);
    require(handle != nullptr && addresses != 0, VAPI_EINVAL_PARAM);
    auto pd = std::make_shared<Pd>(slot.hca());
    pd->pd = slot.hca()->device.allocate_pd();
    pd->addresses_left = addresses;
    *handle = slot.publish(std::move(pd));
  });
}

}  // namespace

extern "C" {

VAPI_ret_t VAPI_alloc_pd(VAPI_hca_hndl_t hca, VAPI_pd_hndl_t* pd) {
  return alloc_pd(__func__, hca, EVAPI_DEFAULT_AVS_PER_PD, pd);
}

VAPI_ret_t EVAPI_alloc_pd(VAPI_hca_hndl_t hca, u_int32_t max_num_avs, VAPI_pd_hndl_t* pd) {
  return alloc_pd(__func__, hca, max_num_avs, pd);
}

// Such a PD differed only in where the adapter kept its address vectors.
VAPI_ret_t EVAPI_alloc_pd_sqp(VAPI_hca_hndl_t hca, u_int32_t max_num_avs, VAPI_pd_hndl_t* pd) {
  return alloc_pd(__func__, hca, max_num_avs, pd);
}

VAPI_ret_t VAPI_dealloc_pd(VAPI_hca_hndl_t hca, VAPI_pd_hndl_t pd) {
  return control_call(__func__, {{"hca", hca}, {"pd", pd}}, [&] { table<Pd>.remove(hca, pd); });
}

}  // extern "C"
}  // namespace vapi
