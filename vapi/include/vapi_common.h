/* Names of codes, enumerators and masks, for messages. */
#ifndef VAPI_COMPAT_VAPI_COMMON_H
#define VAPI_COMPAT_VAPI_COMMON_H

#include "vapi_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a return code means, in words, or "VAPI_UNKNOWN_ERROR". */
const char* VAPI_strerror(VAPI_ret_t errnum);

/* The name of a return code's constant, or "VAPI_UNKNOWN_ERROR". */
const char* VAPI_strerror_sym(VAPI_ret_t errnum);

/* Each of these gives the name of a constant, or "UnKnown". */

/* Names a level of support for atomics. */
const char* VAPI_atomic_cap_sym(VAPI_atomic_cap_t e);

/* Names the signalling type of a queue. */
const char* VAPI_sig_type_sym(VAPI_sig_type_t e);

/* Names a transport service. */
const char* VAPI_ts_type_sym(VAPI_ts_type_t e);

/* Names a QP state. */
const char* VAPI_qp_state_sym(VAPI_qp_state_t e);

/* Names a path migration state. */
const char* VAPI_mig_state_sym(VAPI_mig_state_t e);

/* Names a kind of QP. */
const char* VAPI_special_qp_sym(VAPI_special_qp_t e);

/* Names a kind of region or window. */
const char* VAPI_mrw_type_sym(VAPI_mrw_type_t e);

/* Names a kind of sender's address. */
const char* VAPI_remote_node_addr_sym(VAPI_remote_node_addr_type_t e);

/* Names the opcode of a request. */
const char* VAPI_wr_opcode_sym(VAPI_wr_opcode_t e);

/* Names the opcode of a completion. */
const char* VAPI_cqe_opcode_sym(VAPI_cqe_opcode_t e);

/* Names the status of a completion. */
const char* VAPI_wc_status_sym(VAPI_wc_status_t e);

/* Names the signalling choice of a request. */
const char* VAPI_comp_type_sym(VAPI_comp_type_t e);

/* Names a way to arm a CQ. */
const char* VAPI_cq_notif_sym(VAPI_cq_notif_type_t e);

/* Names an asynchronous event. */
const char* VAPI_event_record_sym(VAPI_event_record_type_t e);

/* Names the cause of an asynchronous event. */
const char* VAPI_event_syndrome_sym(VAPI_event_syndrome_t e);

/* Each of these fills and returns buf: the short name of each set bit, followed by '+'. If not all
 * fit, '>' stands in place of the last '+'. */

/* Names the capability flags of an adapter. */
const char* VAPI_hca_cap_sym(char* buf, int bufsz, u_int32_t mask);

/* Names the bits of a VAPI_hca_attr_mask_t. */
const char* VAPI_hca_attr_mask_sym(char* buf, int bufsz, u_int32_t mask);

/* Names the bits of a VAPI_qp_attr_mask_t. */
const char* VAPI_qp_attr_mask_sym(char* buf, int bufsz, u_int32_t mask);

/* Names the rights of a region or window. */
const char* VAPI_mrw_acl_mask_sym(char* buf, int bufsz, u_int32_t mask);

/* Names the bits of a VAPI_mr_change_t. */
const char* VAPI_mr_change_mask_sym(char* buf, int bufsz, u_int32_t mask);

/* Names the rights that a QP gives its peer. */
const char* VAPI_rdma_atom_acl_mask_sym(char* buf, int bufsz, u_int32_t mask);

/* Logs a return code, if MAX_ERROR compiles that in. */
#define VAPI_RET_PRINT(ret)                                                    \
  {                                                                            \
    MTL_ERROR1("%s:%d: %s (%s)\n", __func__, __LINE__, VAPI_strerror_sym(ret), \
               VAPI_strerror(ret));                                            \
  }

/* Statements that log a failure held in the local variable ret. The second also returns it. */
#define VAPI_CHECK \
  if (ret != VAPI_OK) VAPI_RET_PRINT(ret)
#define VAPI_CHECK_RET              \
  if (ret != VAPI_OK) {             \
    VAPI_RET_PRINT(ret) return ret; \
  }

#ifdef __cplusplus
}
#endif

#endif
