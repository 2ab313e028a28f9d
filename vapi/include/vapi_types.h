/* The handles and structures of VAPI. Their layout is that of 2004, so that old objects relink. */
#ifndef VAPI_COMPAT_VAPI_TYPES_H
#define VAPI_COMPAT_VAPI_TYPES_H

#include "ib_defs.h"
#include "mtl_common.h"
#include "vapi_bits/choices.h"
#include "vapi_bits/results.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Handles */

typedef u_int32_t VAPI_hca_hndl_t;
typedef MT_ulong_ptr_t VAPI_pd_hndl_t;
typedef MT_ulong_ptr_t VAPI_ud_av_hndl_t;
typedef MT_ulong_ptr_t VAPI_cq_hndl_t;
typedef MT_ulong_ptr_t VAPI_qp_hndl_t;
typedef MT_ulong_ptr_t VAPI_srq_hndl_t;
typedef u_int32_t VAPI_mr_hndl_t;
typedef MT_ulong_ptr_t VAPI_mw_hndl_t;
typedef u_int32_t VAPI_eec_hndl_t;
typedef u_int32_t VAPI_rdd_hndl_t;
typedef u_int32_t VAPI_devmem_hndl_t;
typedef u_int32_t VAPI_k_cq_hndl_t;
typedef u_int32_t VAPI_k_qp_hndl_t;
typedef VAPI_mr_hndl_t EVAPI_fmr_hndl_t;
typedef VAPI_cq_hndl_t EVAPI_compl_handler_hndl_t;
typedef u_int32_t EVAPI_async_handler_hndl_t;

/* 32 bits of ones, in the 64-bit handles too. */
#define VAPI_INVAL_HNDL 0xFFFFFFFFU
#define VAPI_INVAL_PD_HNDL VAPI_INVAL_HNDL
#define VAPI_INVAL_SRQ_HNDL VAPI_INVAL_HNDL

/* Numbers, all in host order */

typedef IB_gid_t VAPI_gid_t;
typedef IB_wqpn_t VAPI_qp_num_t;
typedef IB_eecn_t VAPI_eec_num_t;
typedef IB_psn_t VAPI_psn_t;
typedef IB_pkey_t VAPI_pkey_t;
typedef IB_qkey_t VAPI_qkey_t;
typedef IB_rkey_t VAPI_rkey_t;
typedef u_int32_t VAPI_lkey_t;
typedef u_int32_t VAPI_pkey_ix_t;
typedef u_int32_t VAPI_key_counter_t;
typedef u_int8_t VAPI_sched_queue_t;
typedef u_int8_t VAPI_retry_count_t;
typedef u_int8_t VAPI_timeout_t; /* n means 4.096 microseconds times 2 to the power of n */
typedef u_int32_t VAPI_cqe_num_t;
typedef IB_virt_addr_t VAPI_virt_addr_t;
typedef u_int64_t VAPI_phy_addr_t;
typedef u_int64_t VAPI_size_t;
typedef u_int64_t VAPI_wr_id_t;
typedef u_int32_t VAPI_imm_data_t;
typedef u_int16_t VAPI_ethertype_t;
typedef u_int32_t EVAPI_vendor_err_syndrome_t;

/* Adapters and ports */

#define HCA_MAXNAME 32
typedef char VAPI_hca_id_t[HCA_MAXNAME];

typedef struct {
  u_int32_t vendor_id;
  u_int32_t vendor_part_id;
  u_int32_t hw_ver;
  u_int64_t fw_ver; /* the major version is in the upper 32 bits */
} VAPI_hca_vendor_t;

typedef struct {
  u_int32_t max_num_qp;
  u_int32_t max_qp_ous_wr;
  u_int32_t flags; /* VAPI_hca_cap_flags_t */
  u_int32_t max_num_sg_ent;
  u_int32_t max_num_sg_ent_rd;
  u_int32_t max_num_cq;
  u_int32_t max_num_ent_cq;
  u_int32_t max_num_mr;
  u_int64_t max_mr_size;
  u_int32_t max_pd_num;
  u_int32_t page_size_cap; /* one size, not a mask */
  IB_port_t phys_port_num;
  u_int16_t max_pkeys;
  IB_guid_t node_guid;
  VAPI_timeout_t local_ca_ack_delay;
  u_int8_t max_qp_ous_rd_atom; /* reads and atomics that a QP can answer at once */
  u_int8_t max_ee_ous_rd_atom;
  u_int8_t max_res_rd_atom;
  u_int8_t max_qp_init_rd_atom; /* and that it can have under way */
  u_int8_t max_ee_init_rd_atom;
  VAPI_atomic_cap_t atomic_cap;
  u_int32_t max_ee_num;
  u_int32_t max_rdd_num;
  u_int32_t max_mw_num;
  u_int32_t max_raw_ipv6_qp;
  u_int32_t max_raw_ethy_qp;
  u_int32_t max_mcast_grp_num;
  u_int32_t max_mcast_qp_attach_num;
  u_int32_t max_total_mcast_qp_attach_num;
  u_int32_t max_ah_num;
  u_int32_t max_num_fmr;
  u_int32_t max_num_map_per_fmr;
  u_int32_t max_num_srq;
  u_int32_t max_wqe_per_srq;
  u_int32_t max_srq_sentries;
  MT_bool srq_resize_supported;
} VAPI_hca_cap_t;

typedef struct {
  IB_mtu_t max_mtu;
  u_int32_t max_msg_sz;
  IB_lid_t lid;
  u_int8_t lmc;
  IB_port_state_t state;
  IB_port_cap_mask_t capability_mask;
  u_int8_t max_vl_num; /* an IB_vl_cap_t, not a count */
  VAPI_key_counter_t bad_pkey_counter;
  VAPI_key_counter_t qkey_viol_counter;
  IB_lid_t sm_lid;
  IB_sl_t sm_sl;
  u_int16_t pkey_tbl_len;
  u_int16_t gid_tbl_len;
  VAPI_timeout_t subnet_timeout;
  u_int8_t initTypeReply;
} VAPI_hca_port_t;

typedef struct {
  MT_bool reset_qkey_counter;
  MT_bool is_sm;
  MT_bool is_snmp_tun_sup;
  MT_bool is_dev_mgt_sup;
  MT_bool is_vendor_cls_sup;
} VAPI_hca_attr_t;

typedef struct EVAPI_hca_profile_t {
  u_int32_t num_qp;
  u_int32_t num_cq;
  u_int32_t num_pd;
  u_int32_t num_mr;
  u_int32_t num_mw;
  u_int32_t max_qp_ous_rd_atom;
  u_int32_t max_mcg;
  u_int32_t qp_per_mcg;
  MT_bool require; /* fail if the adapter has less */
} EVAPI_hca_profile_t;

typedef struct {
  VAPI_size_t total_mem;
  VAPI_size_t free_mem;
  VAPI_size_t largest_chunk;
} EVAPI_devmem_info_t;

/* Addresses */

#define EVAPI_DEFAULT_AVS_PER_PD 0xFFFFFFFFU
#define VAPI_GRH_LEN 40 /* bytes ahead of the payload in every UD receive buffer */

typedef struct {
  IB_gid_t dgid MT_BYTE_ALIGN(4);
  IB_sl_t sl;
  IB_lid_t dlid;
  u_int8_t src_path_bits;
  IB_static_rate_t static_rate;
  MT_bool grh_flag; /* selects dgid and the next four members */
  u_int8_t traffic_class;
  u_int8_t hop_limit;
  u_int32_t flow_label;
  u_int8_t sgid_index;
  IB_port_t port; /* for address handles; a QP has its own */
} VAPI_ud_av_t;

/* Queue pairs and shared receive queues */

typedef struct {
  u_int32_t max_oust_wr_sq;
  u_int32_t max_oust_wr_rq;
  u_int32_t max_sg_size_sq;
  u_int32_t max_sg_size_rq;
  u_int32_t max_inline_data_sq; /* output only */
} VAPI_qp_cap_t;

typedef struct {
  VAPI_cq_hndl_t sq_cq_hndl;
  VAPI_cq_hndl_t rq_cq_hndl;
  VAPI_qp_cap_t cap;
  VAPI_rdd_hndl_t rdd_hndl; /* ignored */
  VAPI_sig_type_t sq_sig_type;
  VAPI_sig_type_t rq_sig_type;
  VAPI_pd_hndl_t pd_hndl;
  VAPI_ts_type_t ts_type;
} VAPI_qp_init_attr_t;

typedef struct {
  VAPI_srq_hndl_t srq_hndl; /* or VAPI_INVAL_SRQ_HNDL */
} VAPI_qp_init_attr_ext_t;

#define VAPI_QP_INIT_ATTR_EXT_T_INIT(qp_ext_attr_p) \
  ((qp_ext_attr_p)->srq_hndl = VAPI_INVAL_SRQ_HNDL)

typedef struct {
  VAPI_qp_num_t qp_num;
  VAPI_qp_cap_t cap;
} VAPI_qp_prop_t;

typedef struct {
  VAPI_qp_state_t qp_state;
  MT_bool en_sqd_asyn_notif;
  MT_bool sq_draining;
  VAPI_qp_num_t qp_num;
  VAPI_rdma_atom_acl_t remote_atomic_flags;
  VAPI_qkey_t qkey;
  IB_mtu_t path_mtu;
  VAPI_mig_state_t path_mig_state;
  VAPI_psn_t rq_psn;
  VAPI_psn_t sq_psn;
  u_int8_t qp_ous_rd_atom;  /* reads and atomics at once, as responder */
  u_int8_t ous_dst_rd_atom; /* and as initiator */
  IB_rnr_nak_timer_code_t min_rnr_timer;
  VAPI_qp_cap_t cap;
  VAPI_qp_num_t dest_qp_num;
  VAPI_sched_queue_t sched_queue;
  VAPI_pkey_ix_t pkey_ix;
  IB_port_t port;
  VAPI_ud_av_t av MT_BYTE_ALIGN(4);
  VAPI_timeout_t timeout;
  VAPI_retry_count_t retry_count;
  VAPI_retry_count_t rnr_retry; /* 7 is for ever */
  VAPI_pkey_ix_t alt_pkey_ix;
  IB_port_t alt_port;
  VAPI_ud_av_t alt_av MT_BYTE_ALIGN(4);
  VAPI_timeout_t alt_timeout;
} VAPI_qp_attr_t;

typedef struct {
  VAPI_pd_hndl_t pd_hndl;
  u_int32_t max_outs_wr;
  u_int32_t max_sentries;
  u_int32_t srq_limit;
} VAPI_srq_attr_t;

#define VAPI_SRQ_ATTR_T_INIT(srq_attr_p)        \
  {                                             \
    (srq_attr_p)->pd_hndl = VAPI_INVAL_PD_HNDL; \
    (srq_attr_p)->max_outs_wr = 0;              \
    (srq_attr_p)->max_sentries = 0;             \
    (srq_attr_p)->srq_limit = 0;                \
  }

/* Memory */

typedef struct {
  VAPI_phy_addr_t start;
  VAPI_phy_addr_t size;
} VAPI_phy_buf_t;

typedef struct {
  VAPI_mrw_type_t type;
  VAPI_lkey_t l_key; /* output only */
  VAPI_rkey_t r_key; /* output only */
  VAPI_virt_addr_t start;
  VAPI_size_t size;
  VAPI_pd_hndl_t pd_hndl;
  VAPI_mrw_acl_t acl;
  MT_size_t pbuf_list_len; /* this and the rest: physical regions only */
  VAPI_phy_buf_t* pbuf_list_p;
  VAPI_phy_addr_t iova_offset;
} VAPI_mr_t;
typedef VAPI_mr_t VAPI_mrw_t;

typedef struct {
  VAPI_lkey_t mr_lkey;
  IB_virt_addr_t start;
  VAPI_size_t size; /* 0 unbinds the window */
  VAPI_mrw_acl_t acl;
} VAPI_mw_bind_t;

typedef struct {
  VAPI_pd_hndl_t pd_hndl;
  VAPI_mrw_acl_t acl;
  u_int32_t max_pages;
  u_int8_t log2_page_sz;
  u_int32_t max_outstanding_maps;
} EVAPI_fmr_t;

typedef struct {
  VAPI_virt_addr_t start;
  VAPI_size_t size;
  MT_size_t page_array_len;
  VAPI_phy_addr_t* page_array;
} EVAPI_fmr_map_t;

/* Work requests and completions */

typedef struct {
  VAPI_virt_addr_t addr;
  u_int32_t len;
  VAPI_lkey_t lkey;
} VAPI_sg_lst_entry_t;

typedef struct {
  VAPI_wr_id_t id;
  VAPI_wr_opcode_t opcode;
  VAPI_comp_type_t comp_type;
  VAPI_sg_lst_entry_t* sg_lst_p;
  u_int32_t sg_lst_len;
  VAPI_imm_data_t imm_data; /* read for the opcodes with immediate data */
  MT_bool fence;
  VAPI_ud_av_hndl_t remote_ah; /* this and the next two: read on UD */
  VAPI_qp_num_t remote_qp;
  VAPI_qkey_t remote_qkey;
  VAPI_ethertype_t ethertype;
  IB_eecn_t eecn;
  MT_bool set_se;               /* solicits an event at the receiver */
  VAPI_virt_addr_t remote_addr; /* this and r_key: read for RDMA and atomics */
  VAPI_rkey_t r_key;
  u_int64_t compare_add; /* this and swap: read for atomics */
  u_int64_t swap;
} VAPI_sr_desc_t;

typedef struct {
  VAPI_wr_id_t id;
  VAPI_wr_opcode_t opcode; /* VAPI_RECEIVE */
  VAPI_comp_type_t comp_type;
  VAPI_sg_lst_entry_t* sg_lst_p;
  u_int32_t sg_lst_len;
} VAPI_rr_desc_t;

typedef struct {
  VAPI_remote_node_addr_type_t type;
  IB_lid_t slid;
  IB_sl_t sl;
  union {
    VAPI_qp_num_t qp;
    VAPI_ethertype_t ety;
  } qp_ety;
  union {
    VAPI_eec_num_t loc_eecn;
    u_int8_t dst_path_bits;
  } ee_dlid;
} VAPI_remote_node_addr_t;

/* After an error only status, id, local_qp_num, vendor_err_syndrome and free_res_count are set,
 * with an opcode that names the queue. */
typedef struct {
  VAPI_wc_status_t status;
  VAPI_wr_id_t id;
  IB_wqpn_t local_qp_num;
  VAPI_cqe_opcode_t opcode;
  u_int32_t byte_len;
  MT_bool imm_data_valid;
  VAPI_imm_data_t imm_data;
  VAPI_remote_node_addr_t remote_node_addr; /* this and grh_flag: set for UD receives */
  MT_bool grh_flag;
  VAPI_pkey_ix_t pkey_ix;
  EVAPI_vendor_err_syndrome_t vendor_err_syndrome;
  u_int32_t free_res_count; /* queue slots that this completion frees */
} VAPI_wc_desc_t;

/* Events */

typedef struct {
  VAPI_event_record_type_t type;
  VAPI_event_syndrome_t syndrome;
  union {
    VAPI_qp_hndl_t qp_hndl;
    VAPI_srq_hndl_t srq_hndl;
    VAPI_eec_hndl_t eec_hndl;
    VAPI_cq_hndl_t cq_hndl;
    IB_port_t port_num;
  } modifier;
} VAPI_event_record_t;

/* The last argument of each is the private data that was given with the function. */
typedef void (*VAPI_completion_event_handler_t)(VAPI_hca_hndl_t, VAPI_cq_hndl_t, void*);
typedef void (*VAPI_async_event_handler_t)(VAPI_hca_hndl_t, VAPI_event_record_t*, void*);
typedef void (*EVAPI_destroy_cq_cbk_t)(VAPI_hca_hndl_t, VAPI_k_cq_hndl_t, void*);
typedef void (*EVAPI_destroy_qp_cbk_t)(VAPI_hca_hndl_t, VAPI_k_qp_hndl_t, void*);

#ifdef __cplusplus
}
#endif

#endif
