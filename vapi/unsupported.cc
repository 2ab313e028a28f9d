// The verbs that no user-space verbs library can carry out.
#include <vapi.h>

#include "base/log.h"
#include "vapi/call.h"
#include "vapi/hca.h"

namespace vapi {
namespace {

constexpr char kManagement[] = "management traffic now goes through libibumad";
constexpr char kKernelHandles[] = "there is no kernel VAPI to hand the object to";
constexpr char kDeviceMemory[] = "today's adapters have no such memory; register host memory";

VAPI_ret_t unsupported(const char* name, VAPI_hca_hndl_t hca, const char* reason,
                       bool is_well_formed = true) {
  return control_call(name, {{"hca", hca}}, [&] {
    find_hca(hca);
    require(is_well_formed, VAPI_EINVAL_PARAM);
    base::log_error("%s is not supported: %s", name, reason);
    throw Refusal{VAPI_ENOSYS};
  });
}

}  // namespace

extern "C" {

VAPI_ret_t VAPI_modify_hca_attr(VAPI_hca_hndl_t hca, IB_port_t, VAPI_hca_attr_t*,
                                VAPI_hca_attr_mask_t*) {
  return unsupported(__func__, hca, "only the kernel can change a port's attributes");
}

VAPI_ret_t VAPI_get_special_qp(VAPI_hca_hndl_t hca, IB_port_t, VAPI_special_qp_t kind,
                               VAPI_qp_init_attr_t*, VAPI_qp_hndl_t*, VAPI_qp_cap_t*) {
  return unsupported(__func__, hca, kManagement,
                     kind != VAPI_REGULAR_QP && kind <= VAPI_RAW_ETY_QP);
}

VAPI_ret_t EVAPI_post_gsi_sr(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t, VAPI_sr_desc_t*, VAPI_pkey_ix_t) {
  return unsupported(__func__, hca, kManagement);
}

VAPI_ret_t EVAPI_process_local_mad(VAPI_hca_hndl_t hca, IB_port_t, IB_lid_t, EVAPI_proc_mad_opt_t,
                                   const void*, void*) {
  return unsupported(__func__, hca, kManagement);
}

VAPI_ret_t EVAPI_k_get_cq_hndl(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t, VAPI_k_cq_hndl_t*) {
  return unsupported(__func__, hca, kKernelHandles);
}

VAPI_ret_t EVAPI_k_get_qp_hndl(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t, VAPI_k_qp_hndl_t*) {
  return unsupported(__func__, hca, kKernelHandles);
}

VAPI_ret_t EVAPI_k_sync_qp_state(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t, VAPI_qp_state_t) {
  return unsupported(__func__, hca, kKernelHandles);
}

VAPI_ret_t EVAPI_alloc_map_devmem(VAPI_hca_hndl_t hca, EVAPI_devmem_type_t, VAPI_size_t, u_int8_t,
                                  VAPI_phy_addr_t*, void**, VAPI_devmem_hndl_t*) {
  return unsupported(__func__, hca, kDeviceMemory);
}

VAPI_ret_t EVAPI_query_devmem(VAPI_hca_hndl_t hca, EVAPI_devmem_type_t, u_int8_t,
                              EVAPI_devmem_info_t*) {
  return unsupported(__func__, hca, kDeviceMemory);
}

VAPI_ret_t EVAPI_free_unmap_devmem(VAPI_hca_hndl_t hca, VAPI_devmem_hndl_t) {
  return unsupported(__func__, hca, kDeviceMemory);
}

}  // extern "C"
}  // namespace vapi
