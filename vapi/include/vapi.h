/* The verbs of VAPI. Every call is thread-safe and returns VAPI_OK or a negative code; a handle
 * that is stale or of the wrong kind gives the VAPI_EINVAL_*_HNDL of its kind. */
#ifndef VAPI_COMPAT_VAPI_H
#define VAPI_COMPAT_VAPI_H

#include "evapi.h"
#include "mtl_common.h"
#include "vapi_features.h"
#include "vapi_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Adapters */

/* Opens an adapter by name. One that is open gives VAPI_EBUSY, and its handle all the same.
 * Names are char* and not VAPI_hca_id_t, of which compilers would warn for every literal. */
VAPI_ret_t VAPI_open_hca(char* hca_id, VAPI_hca_hndl_t* hca_hndl_p);

/* Undoes VAPI_open_hca. It drops no reference taken with EVAPI_get_hca_hndl. */
VAPI_ret_t VAPI_close_hca(VAPI_hca_hndl_t hca_hndl);

/* Reports who made the adapter, and its limits. */
VAPI_ret_t VAPI_query_hca_cap(VAPI_hca_hndl_t hca_hndl, VAPI_hca_vendor_t* hca_vendor_p,
                              VAPI_hca_cap_t* hca_cap_p);

/* Reports the state, LID and MTU of a port. Ports count from 1. */
VAPI_ret_t VAPI_query_hca_port_prop(VAPI_hca_hndl_t hca_hndl, IB_port_t port_num,
                                    VAPI_hca_port_t* hca_port_p);

/* Copies a port's GIDs. A short table gives VAPI_EAGAIN and the length needed. */
VAPI_ret_t VAPI_query_hca_gid_tbl(VAPI_hca_hndl_t hca_hndl, IB_port_t port_num,
                                  u_int16_t tbl_len_in, u_int16_t* tbl_len_out,
                                  IB_gid_t* gid_tbl_p);

/* Copies a port's P_Keys. A short table gives VAPI_EAGAIN and the length needed. */
VAPI_ret_t VAPI_query_hca_pkey_tbl(VAPI_hca_hndl_t hca_hndl, IB_port_t port_num,
                                   u_int16_t tbl_len_in, u_int16_t* tbl_len_out,
                                   VAPI_pkey_t* pkey_tbl_p);

/* Gives VAPI_ENOSYS: only the kernel can change a port's capabilities. */
VAPI_ret_t VAPI_modify_hca_attr(VAPI_hca_hndl_t hca_hndl, IB_port_t port_num,
                                VAPI_hca_attr_t* hca_attr_p, VAPI_hca_attr_mask_t* hca_attr_mask_p);

/* Protection domains and address handles */

/* Makes a protection domain, which ties QPs to the memory that they may use. */
VAPI_ret_t VAPI_alloc_pd(VAPI_hca_hndl_t hca_hndl, VAPI_pd_hndl_t* pd_hndl_p);

/* Frees a protection domain; VAPI_EBUSY while anything belongs to it. */
VAPI_ret_t VAPI_dealloc_pd(VAPI_hca_hndl_t hca_hndl, VAPI_pd_hndl_t pd_hndl);

/* Makes a destination for UD sends. */
VAPI_ret_t VAPI_create_addr_hndl(VAPI_hca_hndl_t hca_hndl, VAPI_pd_hndl_t pd_hndl,
                                 VAPI_ud_av_t* av_p, VAPI_ud_av_hndl_t* av_hndl_p);

/* Points an address handle elsewhere. The handle stays the same. */
VAPI_ret_t VAPI_modify_addr_hndl(VAPI_hca_hndl_t hca_hndl, VAPI_ud_av_hndl_t av_hndl,
                                 VAPI_ud_av_t* av_p);

/* Reports the address that the program gave. */
VAPI_ret_t VAPI_query_addr_hndl(VAPI_hca_hndl_t hca_hndl, VAPI_ud_av_hndl_t av_hndl,
                                VAPI_ud_av_t* av_p);

/* Frees an address handle. */
VAPI_ret_t VAPI_destroy_addr_hndl(VAPI_hca_hndl_t hca_hndl, VAPI_ud_av_hndl_t av_hndl);

/* Queue pairs */

/* Makes an RC, UC or UD queue pair in the RESET state, and reports its number and capacities. */
VAPI_ret_t VAPI_create_qp(VAPI_hca_hndl_t hca_hndl, VAPI_qp_init_attr_t* qp_init_attr_p,
                          VAPI_qp_hndl_t* qp_hndl_p, VAPI_qp_prop_t* qp_prop_p);

/* As VAPI_create_qp, but the QP may take its receives from a shared queue. */
VAPI_ret_t VAPI_create_qp_ext(VAPI_hca_hndl_t hca_hndl, VAPI_qp_init_attr_t* qp_init_attr_p,
                              VAPI_qp_init_attr_ext_t* qp_ext_attr_p, VAPI_qp_hndl_t* qp_hndl_p,
                              VAPI_qp_prop_t* qp_prop_p);

/* Sets the state and attributes that the mask selects, and reports the capacities. */
VAPI_ret_t VAPI_modify_qp(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_hndl,
                          VAPI_qp_attr_t* qp_attr_p, VAPI_qp_attr_mask_t* qp_attr_mask_p,
                          VAPI_qp_cap_t* qp_cap_p);

/* Reports a QP's attributes. The mask is an output: it says which of them are valid. */
VAPI_ret_t VAPI_query_qp(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_hndl,
                         VAPI_qp_attr_t* qp_attr_p, VAPI_qp_attr_mask_t* qp_attr_mask_p,
                         VAPI_qp_init_attr_t* qp_init_attr_p);

/* As VAPI_query_qp, and reports the shared receive queue too. */
VAPI_ret_t VAPI_query_qp_ext(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_hndl,
                             VAPI_qp_attr_t* qp_attr_p, VAPI_qp_attr_mask_t* qp_attr_mask_p,
                             VAPI_qp_init_attr_t* qp_init_attr_p,
                             VAPI_qp_init_attr_ext_t* qp_init_attr_ext_p);

/* Frees a QP and drops its unpolled completions; VAPI_EBUSY while it is in a multicast group. */
VAPI_ret_t VAPI_destroy_qp(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_hndl);

/* Gives VAPI_ENOSYS: the kernel owns QP 0 and QP 1. */
VAPI_ret_t VAPI_get_special_qp(VAPI_hca_hndl_t hca_hndl, IB_port_t port, VAPI_special_qp_t qp,
                               VAPI_qp_init_attr_t* qp_init_attr_p, VAPI_qp_hndl_t* qp_hndl_p,
                               VAPI_qp_cap_t* qp_cap_p);

/* Lets a UD queue pair receive a group's datagrams. */
VAPI_ret_t VAPI_attach_to_multicast(VAPI_hca_hndl_t hca_hndl, IB_gid_t mcg_dgid,
                                    VAPI_qp_hndl_t qp_hndl, IB_lid_t mcg_dlid);

/* Takes a UD queue pair out of a group. */
VAPI_ret_t VAPI_detach_from_multicast(VAPI_hca_hndl_t hca_hndl, IB_gid_t mcg_dgid,
                                      VAPI_qp_hndl_t qp_hndl, IB_lid_t mcg_dlid);

/* Shared receive queues */

/* Makes a receive queue that several QPs can share, and reports its capacities. */
VAPI_ret_t VAPI_create_srq(VAPI_hca_hndl_t hca_hndl, VAPI_srq_attr_t* srq_props_p,
                           VAPI_srq_hndl_t* srq_hndl_p, VAPI_srq_attr_t* actual_srq_props_p);

/* Reports the capacities and the limit that is armed. */
VAPI_ret_t VAPI_query_srq(VAPI_hca_hndl_t hca_hndl, VAPI_srq_hndl_t srq_hndl,
                          VAPI_srq_attr_t* srq_attr_p);

/* Arms VAPI_SRQ_LIMIT_REACHED for when fewer than srq_limit receives remain. The depth is fixed. */
VAPI_ret_t VAPI_modify_srq(VAPI_hca_hndl_t hca_hndl, VAPI_srq_hndl_t srq_hndl,
                           VAPI_srq_attr_t* srq_attr_p, VAPI_srq_attr_mask_t srq_attr_mask,
                           u_int32_t* max_outs_wr_p);

/* Frees a shared receive queue; VAPI_EBUSY while a QP uses it. */
VAPI_ret_t VAPI_destroy_srq(VAPI_hca_hndl_t hca_hndl, VAPI_srq_hndl_t srq_hndl);

/* Posts receives until one fails, and reports how many went in unless rwqe_posted_p is null. */
VAPI_ret_t VAPI_post_srq(VAPI_hca_hndl_t hca_hndl, VAPI_srq_hndl_t srq_hndl, u_int32_t rwqe_num,
                         VAPI_rr_desc_t* rwqe_array, u_int32_t* rwqe_posted_p);

/* Completion queues */

/* Makes a completion queue of at least cqe_num entries, and reports its size. */
VAPI_ret_t VAPI_create_cq(VAPI_hca_hndl_t hca_hndl, VAPI_cqe_num_t cqe_num,
                          VAPI_cq_hndl_t* cq_hndl_p, VAPI_cqe_num_t* num_of_entries_p);

/* Reports the size of a completion queue. */
VAPI_ret_t VAPI_query_cq(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq_hndl,
                         VAPI_cqe_num_t* num_of_entries_p);

/* Changes the size of a completion queue and keeps its entries. */
VAPI_ret_t VAPI_resize_cq(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq_hndl, VAPI_cqe_num_t cqe_num,
                          VAPI_cqe_num_t* num_of_entries_p);

/* Frees a completion queue; VAPI_EBUSY while a QP uses it or a handler is set. */
VAPI_ret_t VAPI_destroy_cq(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq_hndl);

/* Memory regions and windows */

/* Opens a range of memory to the adapter, and reports its keys. Ranges may overlap. */
VAPI_ret_t VAPI_register_mr(VAPI_hca_hndl_t hca_hndl, VAPI_mr_t* req_mrw_p,
                            VAPI_mr_hndl_t* mr_hndl_p, VAPI_mr_t* rep_mrw_p);

/* Reports a region's keys and rights, and the range that peers can reach. */
VAPI_ret_t VAPI_query_mr(VAPI_hca_hndl_t hca_hndl, VAPI_mr_hndl_t mr_hndl, VAPI_mr_t* rep_mrw_p,
                         VAPI_virt_addr_t* remote_start_p, VAPI_virt_addr_t* remote_size_p);

/* Changes the range, domain or rights of a region. Use the handle and keys that come back. */
VAPI_ret_t VAPI_reregister_mr(VAPI_hca_hndl_t hca_hndl, VAPI_mr_hndl_t mr_hndl,
                              VAPI_mr_change_t change_type, VAPI_mr_t* req_mrw_p,
                              VAPI_mr_hndl_t* rep_mr_hndl_p, VAPI_mr_t* rep_mrw_p);

/* Registers the memory of an existing region again, with its own domain, rights and keys. */
VAPI_ret_t VAPI_register_smr(VAPI_hca_hndl_t hca_hndl, VAPI_mr_hndl_t orig_mr_hndl,
                             VAPI_mr_t* req_mrw_p, VAPI_mr_hndl_t* mr_hndl_p, VAPI_mr_t* rep_mrw_p);

/* Closes a region. Its keys stop working before this returns. */
VAPI_ret_t VAPI_deregister_mr(VAPI_hca_hndl_t hca_hndl, VAPI_mr_hndl_t mr_hndl);

/* Makes a memory window, which grants nothing until it is bound. */
VAPI_ret_t VAPI_alloc_mw(VAPI_hca_hndl_t hca_hndl, VAPI_pd_hndl_t pd, VAPI_mw_hndl_t* mw_hndl_p,
                         VAPI_rkey_t* rkey_p);

/* Reports a window's current key and its domain. */
VAPI_ret_t VAPI_query_mw(VAPI_hca_hndl_t hca_hndl, VAPI_mw_hndl_t mw_hndl, VAPI_rkey_t* rkey_p,
                         VAPI_pd_hndl_t* pd_p);

/* Posts a request that opens part of a region to peers under a new key. */
VAPI_ret_t VAPI_bind_mw(VAPI_hca_hndl_t hca_hndl, VAPI_mw_hndl_t mw_hndl,
                        const VAPI_mw_bind_t* bind_prop_p, VAPI_qp_hndl_t qp, VAPI_wr_id_t id,
                        VAPI_comp_type_t comp_type, VAPI_rkey_t* new_rkey_p);

/* Frees a memory window. */
VAPI_ret_t VAPI_dealloc_mw(VAPI_hca_hndl_t hca_hndl, VAPI_mw_hndl_t mw_hndl);

/* Work requests and completions */

/* Posts a send, an RDMA operation or an atomic. A full queue gives VAPI_E2BIG_WR_NUM. */
VAPI_ret_t VAPI_post_sr(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_hndl,
                        VAPI_sr_desc_t* sr_desc_p);

/* Posts a receive buffer. A full queue gives VAPI_E2BIG_WR_NUM. */
VAPI_ret_t VAPI_post_rr(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_hndl,
                        VAPI_rr_desc_t* rr_desc_p);

/* Takes the oldest completion, or gives VAPI_CQ_EMPTY and leaves the record alone. */
VAPI_ret_t VAPI_poll_cq(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq_hndl,
                        VAPI_wc_desc_t* comp_desc_p);

/* Asks for one call of the CQ's handler, at the next completion or the next solicited one. */
VAPI_ret_t VAPI_req_comp_notif(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq_hndl,
                               VAPI_cq_notif_type_t notif_type);

#ifdef __cplusplus
}
#endif

#endif
