/* Mellanox's extensions to the verbs of vapi.h. */
#ifndef VAPI_COMPAT_EVAPI_H
#define VAPI_COMPAT_EVAPI_H

#include "mtl_common.h"
#include "vapi.h"
#include "vapi_types.h"

/* Set this as a CQ's handler to use EVAPI_poll_cq_block on it. */
#define EVAPI_POLL_CQ_UNBLOCK_HANDLER ((VAPI_completion_event_handler_t)(-2))

#ifdef __cplusplus
extern "C" {
#endif

/* Adapters and protection domains */

/* Copies the names of the adapters. A short or empty buffer gives VAPI_EAGAIN and the full count.
 */
VAPI_ret_t EVAPI_list_hcas(u_int32_t hca_id_buf_sz, u_int32_t* num_of_hcas_p,
                           VAPI_hca_id_t* hca_id_buf_p);

/* Takes a reference to an adapter such as "InfiniHost0". Each call gives the same handle. */
VAPI_ret_t EVAPI_get_hca_hndl(char* hca_id, VAPI_hca_hndl_t* hca_hndl_p);

/* Drops a reference. The last one gives VAPI_EBUSY while any object of the adapter exists. */
VAPI_ret_t EVAPI_release_hca_hndl(VAPI_hca_hndl_t hca_hndl);

/* As VAPI_open_hca, with the resources that the program wants. Either profile may be null. */
VAPI_ret_t EVAPI_open_hca(char* hca_id, EVAPI_hca_profile_t* profile_p,
                          EVAPI_hca_profile_t* sugg_profile_p);

/* As VAPI_close_hca, by name. */
VAPI_ret_t EVAPI_close_hca(char* hca_id);

/* As VAPI_alloc_pd, with room for a number of address handles or EVAPI_DEFAULT_AVS_PER_PD. */
VAPI_ret_t EVAPI_alloc_pd(VAPI_hca_hndl_t hca_hndl, u_int32_t max_num_avs,
                          VAPI_pd_hndl_t* pd_hndl_p);

/* As EVAPI_alloc_pd. The original needed such a domain for special QPs. */
VAPI_ret_t EVAPI_alloc_pd_sqp(VAPI_hca_hndl_t hca_hndl, u_int32_t max_num_avs,
                              VAPI_pd_hndl_t* pd_hndl_p);

/* Posting */

/* Posts a send or RDMA write whose data is copied at once and need not be registered. */
VAPI_ret_t EVAPI_post_inline_sr(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_hndl,
                                VAPI_sr_desc_t* sr_desc_p);

/* Posts an array of send requests: all of them or none. */
VAPI_ret_t EVAPI_post_sr_list(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_hndl,
                              u_int32_t num_of_requests, VAPI_sr_desc_t* sr_desc_array);

/* Posts an array of receives: all of them or none. */
VAPI_ret_t EVAPI_post_rr_list(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_hndl,
                              u_int32_t num_of_requests, VAPI_rr_desc_t* rr_desc_array);

/* Waiting for completions and events */

/* Gives VAPI_OK if at least cqe_num completions wait, or else VAPI_CQ_EMPTY. It takes none. */
VAPI_ret_t EVAPI_peek_cq(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq_hndl, VAPI_cqe_num_t cqe_num);

/* Asks for one call of the CQ's handler once cqe_num completions wait. */
VAPI_ret_t EVAPI_req_ncomp_notif(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq_hndl,
                                 VAPI_cqe_num_t cqe_num);

/* As VAPI_poll_cq, but sleeps until a completion, an unblock or the timeout (0 is for ever). */
VAPI_ret_t EVAPI_poll_cq_block(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq_hndl,
                               MT_size_t timeout_usec, VAPI_wc_desc_t* comp_desc_p);

/* Ends the current or next sleep of EVAPI_poll_cq_block on this CQ. */
VAPI_ret_t EVAPI_poll_cq_unblock(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq_hndl);

/* Sets a CQ's one handler. It runs on a thread of the library and may make any VAPI call. */
VAPI_ret_t EVAPI_set_comp_eventh(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq_hndl,
                                 VAPI_completion_event_handler_t completion_handler,
                                 void* private_data,
                                 EVAPI_compl_handler_hndl_t* completion_handler_hndl);

/* Removes a CQ's handler. */
VAPI_ret_t EVAPI_clear_comp_eventh(VAPI_hca_hndl_t hca_hndl,
                                   EVAPI_compl_handler_hndl_t completion_handler_hndl);

/* Adds a handler for errors and other events of ports, QPs, CQs and shared queues. */
VAPI_ret_t EVAPI_set_async_event_handler(VAPI_hca_hndl_t hca_hndl,
                                         VAPI_async_event_handler_t handler, void* private_data,
                                         EVAPI_async_handler_hndl_t* async_handler_hndl_p);

/* Removes such a handler. */
VAPI_ret_t EVAPI_clear_async_event_handler(VAPI_hca_hndl_t hca_hndl,
                                           EVAPI_async_handler_hndl_t async_handler_hndl);

/* Pointers that the program keeps with an object */

/* Stores a pointer with a QP. */
VAPI_ret_t EVAPI_set_priv_context4qp(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp,
                                     void* priv_context);

/* Reports the pointer stored with a QP. */
VAPI_ret_t EVAPI_get_priv_context4qp(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp,
                                     void** priv_context_p);

/* Stores a pointer with a CQ. */
VAPI_ret_t EVAPI_set_priv_context4cq(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq,
                                     void* priv_context);

/* Reports the pointer stored with a CQ. */
VAPI_ret_t EVAPI_get_priv_context4cq(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq,
                                     void** priv_context_p);

/* What needed the original's kernel driver */

/* Gives VAPI_ENOSYS: kernel modules have no handle for a CQ. */
VAPI_ret_t EVAPI_k_get_cq_hndl(VAPI_hca_hndl_t hca_hndl, VAPI_cq_hndl_t cq_hndl,
                               VAPI_k_cq_hndl_t* k_cq_hndl_p);

/* Gives VAPI_ENOSYS: kernel modules have no handle for a QP. */
VAPI_ret_t EVAPI_k_get_qp_hndl(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_ul_hndl,
                               VAPI_k_qp_hndl_t* qp_kl_hndl);

/* Gives VAPI_ENOSYS: no kernel module can change the state of a QP. */
VAPI_ret_t EVAPI_k_sync_qp_state(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_ul_hndl,
                                 VAPI_qp_state_t curr_state);

/* Gives VAPI_ENOSYS: management datagrams go through libibumad. */
VAPI_ret_t EVAPI_process_local_mad(VAPI_hca_hndl_t hca_hndl, IB_port_t port, IB_lid_t slid,
                                   EVAPI_proc_mad_opt_t proc_mad_opts, const void* mad_in_p,
                                   void* mad_out_p);

/* Gives VAPI_ENOSYS: the kernel owns QP 1. */
VAPI_ret_t EVAPI_post_gsi_sr(VAPI_hca_hndl_t hca_hndl, VAPI_qp_hndl_t qp_hndl,
                             VAPI_sr_desc_t* sr_desc_p, VAPI_pkey_ix_t pkey_index);

/* Gives VAPI_ENOSYS: adapters have no memory to map. */
VAPI_ret_t EVAPI_alloc_map_devmem(VAPI_hca_hndl_t hca_hndl, EVAPI_devmem_type_t mem_type,
                                  VAPI_size_t bsize, u_int8_t align_shift, VAPI_phy_addr_t* buf_p,
                                  void** virt_addr_p, VAPI_devmem_hndl_t* dm_hndl);

/* Gives VAPI_ENOSYS, as EVAPI_alloc_map_devmem does. */
VAPI_ret_t EVAPI_query_devmem(VAPI_hca_hndl_t hca_hndl, EVAPI_devmem_type_t mem_type,
                              u_int8_t align_shift, EVAPI_devmem_info_t* devmem_info_p);

/* Gives VAPI_ENOSYS, as EVAPI_alloc_map_devmem does. */
VAPI_ret_t EVAPI_free_unmap_devmem(VAPI_hca_hndl_t hca_hndl, VAPI_devmem_hndl_t dm_hndl);

#ifdef __cplusplus
}
#endif

#endif
