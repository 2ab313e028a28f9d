/* Part of vapi_types.h: the enumerations and masks that a program passes in. */
#ifndef VAPI_COMPAT_VAPI_BITS_CHOICES_H
#define VAPI_COMPAT_VAPI_BITS_CHOICES_H

#include "../ib_defs.h"

/* Adapters */

typedef enum {
  VAPI_RESIZE_OUS_WQE_CAP = 0x1,
  VAPI_BAD_PKEY_COUNT_CAP = 0x2,
  VAPI_BAD_QKEY_COUNT_CAP = 0x4,
  VAPI_RAW_MULTI_CAP = 0x8,
  VAPI_AUTO_PATH_MIG_CAP = 0x10,
  VAPI_CHANGE_PHY_PORT_CAP = 0x20,
  VAPI_UD_AV_PORT_ENFORCE_CAP = 0x40,
  VAPI_CURR_QP_STATE_MOD_CAP = 0x80,
  VAPI_SHUTDOWN_PORT_CAP = 0x100,
  VAPI_INIT_TYPE_CAP = 0x200,
  VAPI_PORT_ACTIVE_EV_CAP = 0x400,
  VAPI_SYS_IMG_GUID_CAP = 0x800,
  VAPI_RC_RNR_NAK_GEN_CAP = 0x1000
} VAPI_hca_cap_flags_t;

typedef enum {
  VAPI_ATOMIC_CAP_NONE = 0,
  VAPI_ATOMIC_CAP_HCA = 1,
  VAPI_ATOMIC_CAP_GLOB = 2
} VAPI_atomic_cap_t;

typedef u_int32_t VAPI_hca_attr_mask_t;
typedef enum {
  HCA_ATTR_IS_SM = 0x1,
  HCA_ATTR_IS_SNMP_TUN_SUP = 0x2,
  HCA_ATTR_IS_DEV_MGT_SUP = 0x4,
  HCA_ATTR_IS_VENDOR_CLS_SUP = 0x8,
  HCA_ATTR_MAX = 0x10
} VAPI_hca_attr_mask_enum_t;

#define HCA_ATTR_MASK_CLR_ALL(mask) ((mask) = 0)
#define HCA_ATTR_MASK_SET_ALL(mask) ((mask) = HCA_ATTR_MAX - 1)
#define HCA_ATTR_MASK_SET(mask, attr) ((mask) |= (attr))
#define HCA_ATTR_MASK_CLR(mask, attr) ((mask) &= ~(attr))
#define HCA_ATTR_IS_SET(mask, attr) (((mask) & (attr)) != 0)
#define HCA_ATTR_IS_FLAGS_SET(mask) HCA_ATTR_IS_SET(mask, HCA_ATTR_MAX - 1)

typedef enum { EVAPI_DEVMEM_EXT_DRAM = 0 } EVAPI_devmem_type_t;

typedef u_int32_t EVAPI_proc_mad_opt_t;
typedef enum { EVAPI_MAD_IGNORE_MKEY = 1 } EVAPI_proc_mad_opt_enum_t;

/* Queue pairs */

typedef IB_ts_t VAPI_ts_type_t;
enum {
  VAPI_TS_RC = 0,
  VAPI_TS_RD = 1,
  VAPI_TS_UC = 2,
  VAPI_TS_UD = 3,
  VAPI_TS_RAW = 4,
  VAPI_NUM_TS_TYPES = 5
};

typedef u_int32_t VAPI_special_qp_t;
typedef VAPI_special_qp_t VAPI_qp_type_t;
enum {
  VAPI_REGULAR_QP = 0,
  VAPI_SMI_QP = 1,
  VAPI_GSI_QP = 2,
  VAPI_RAW_IPV6_QP = 3,
  VAPI_RAW_ETY_QP = 4
};

typedef u_int32_t VAPI_qp_state_t;
enum {
  VAPI_RESET = 0,
  VAPI_INIT = 1,
  VAPI_RTR = 2,
  VAPI_RTS = 3,
  VAPI_SQD = 4,
  VAPI_SQE = 5,
  VAPI_ERR = 6
};

typedef enum { VAPI_MIGRATED = 0, VAPI_REARM = 1, VAPI_ARMED = 2 } VAPI_mig_state_t;

/* Whether every request of a queue completes, or only those marked VAPI_SIGNALED. */
typedef enum { VAPI_SIGNAL_ALL_WR = 0, VAPI_SIGNAL_REQ_WR = 1 } VAPI_sig_type_t;

/* What a QP lets its peer do. These are not the numbers of the region flags. */
typedef u_int32_t VAPI_rdma_atom_acl_t;
typedef enum {
  VAPI_EN_REM_WRITE = 0x1,
  VAPI_EN_REM_READ = 0x2,
  VAPI_EN_REM_ATOMIC_OP = 0x4
} VAPI_rdma_atom_acl_enum_t;

typedef u_int32_t VAPI_qp_attr_mask_t;
typedef enum {
  QP_ATTR_QP_STATE = 0x1,
  QP_ATTR_EN_SQD_ASYN_NOTIF = 0x2,
  QP_ATTR_QP_NUM = 0x4,
  QP_ATTR_REMOTE_ATOMIC_FLAGS = 0x8,
  QP_ATTR_PKEY_IX = 0x10,
  QP_ATTR_PORT = 0x20,
  QP_ATTR_QKEY = 0x40,
  QP_ATTR_AV = 0x80,
  QP_ATTR_PATH_MTU = 0x100,
  QP_ATTR_TIMEOUT = 0x200,
  QP_ATTR_RETRY_COUNT = 0x400,
  QP_ATTR_RNR_RETRY = 0x800,
  QP_ATTR_RQ_PSN = 0x1000,
  QP_ATTR_QP_OUS_RD_ATOM = 0x2000,
  QP_ATTR_ALT_PATH = 0x4000,
  QP_ATTR_RSRV_1 = 0x8000,
  QP_ATTR_RSRV_2 = 0x10000,
  QP_ATTR_RSRV_3 = 0x20000,
  QP_ATTR_RSRV_4 = 0x40000,
  QP_ATTR_RSRV_5 = 0x80000,
  QP_ATTR_RSRV_6 = 0x100000,
  QP_ATTR_MIN_RNR_TIMER = 0x200000,
  QP_ATTR_SQ_PSN = 0x400000,
  QP_ATTR_OUS_DST_RD_ATOM = 0x800000,
  QP_ATTR_PATH_MIG_STATE = 0x1000000,
  QP_ATTR_CAP = 0x2000000,
  QP_ATTR_DEST_QP_NUM = 0x4000000,
  QP_ATTR_SCHED_QUEUE = 0x8000000
} VAPI_qp_attr_mask_enum_t;

#define QP_ATTR_MASK_CLR_ALL(mask) ((mask) = 0)
#define QP_ATTR_MASK_SET_ALL(mask) ((mask) = 0x07FFFFFF) /* all but QP_ATTR_SCHED_QUEUE */
#define QP_ATTR_MASK_SET(mask, attr) ((mask) |= (attr))
#define QP_ATTR_MASK_CLR(mask, attr) ((mask) &= ~(attr))
#define QP_ATTR_IS_SET(mask, attr) (((mask) & (attr)) != 0)

typedef u_int8_t VAPI_srq_attr_mask_t;
#define VAPI_SRQ_ATTR_LIMIT 0x1
#define VAPI_SRQ_ATTR_MAX_OUTS_WR 0x2

/* Memory */

typedef enum { VAPI_MR = 0, VAPI_MW = 1, VAPI_MPR = 2, VAPI_MSHAR = 3 } VAPI_mrw_type_t;

typedef u_int32_t VAPI_mrw_acl_t;
enum {
  VAPI_EN_LOCAL_WRITE = 0x1,
  VAPI_EN_REMOTE_WRITE = 0x2,
  VAPI_EN_REMOTE_READ = 0x4,
  VAPI_EN_REMOTE_ATOM = 0x8,
  VAPI_EN_MEMREG_BIND = 0x10
};

typedef u_int32_t VAPI_mr_change_t;
typedef enum {
  VAPI_MR_CHANGE_TRANS = 0x1,
  VAPI_MR_CHANGE_PD = 0x2,
  VAPI_MR_CHANGE_ACL = 0x4
} VAPI_mr_change_flags_t;

/* Work requests and completions */

typedef enum {
  VAPI_RDMA_WRITE = 0,
  VAPI_RDMA_WRITE_WITH_IMM = 1,
  VAPI_SEND = 2,
  VAPI_SEND_WITH_IMM = 3,
  VAPI_RDMA_READ = 4,
  VAPI_ATOMIC_CMP_AND_SWP = 5,
  VAPI_ATOMIC_FETCH_AND_ADD = 6,
  VAPI_RECEIVE = 7,
  VAPI_NUM_OPCODES = 8
} VAPI_wr_opcode_t;

/* A request that was cleared to zero is signalled. */
typedef enum { VAPI_SIGNALED = 0, VAPI_UNSIGNALED = 1 } VAPI_comp_type_t;

typedef enum { VAPI_NOTIF_NONE = 0, VAPI_SOLIC_COMP = 1, VAPI_NEXT_COMP = 2 } VAPI_cq_notif_type_t;

typedef enum {
  VAPI_RNA_RD = 0,
  VAPI_RNA_UD = 1,
  VAPI_RNA_RAW_ETY = 2,
  VAPI_RNA_RAW_IPV6 = 3
} VAPI_remote_node_addr_type_t;

#endif
