/* Types and numbers of the InfiniBand architecture. */
#ifndef VAPI_COMPAT_IB_DEFS_H
#define VAPI_COMPAT_IB_DEFS_H

#include "mtl_types.h"

/* GIDs and GUIDs are big-endian byte arrays. Every integer is in host order. */
typedef u_int8_t IB_gid_t[16];
typedef u_int8_t IB_gid_prefix_t[8];
typedef u_int8_t IB_guid_t[8];
typedef u_int8_t IB_port_t;
typedef u_int16_t IB_lid_t;
typedef u_int8_t IB_sl_t;
typedef u_int8_t IB_vl_t;
typedef u_int8_t IB_static_rate_t; /* an inter-packet delay; 0 is full speed */
typedef u_int32_t IB_wqpn_t;
typedef u_int32_t IB_eecn_t;
typedef u_int16_t IB_pkey_t;
typedef u_int32_t IB_qkey_t;
typedef u_int32_t IB_rkey_t;
typedef u_int64_t IB_virt_addr_t;
typedef void* IB_wrid_t;

#define NULL_IB_PORT 0xFF
#define INVALID_PKEY ((IB_pkey_t)0)
#define IB_INVALID_WRID 0

#define MIN_UC_LID 0x0001
#define MAX_UC_LID 0xBFFF
#define MIN_MC_LID 0xC000
#define MAX_MC_LID 0xFFFE
#define PERMIS_LID 0xFFFF
#define IB_MULTICAST_QP 0xFFFFFF
#define IB_VALID_MULTICAST_GID(gid) ((gid)[0] == 0xFF)
/* As in the original, only the first multicast LID passes. */
#define IB_VALID_MULTICAST_LID(lid) ((lid) == MIN_MC_LID)

/* Lengths of the packet headers and of a management datagram, in bytes. */
#define IB_LRH_LEN 8
#define IB_GRH_LEN 40
#define IB_BTH_LEN 12
#define IB_DETH_LEN 8
#define IB_MAD_LEN 256

/* Packet sequence numbers have 24 bits and wrap around. */
typedef u_int32_t IB_psn_t;
#define IB_PSN_MAX 0xFFFFFF
#define IB_PSN_ADD(a, b) (((a) + (b)) & IB_PSN_MAX)
#define IB_PSN_SUB(a, b) (((a) - (b)) & IB_PSN_MAX)
#define IB_PSN_LE(a, b) (IB_PSN_SUB(b, a) <= IB_PSN_MAX / 2)
#define IB_PSN_GE(a, b) IB_PSN_LE(b, a)
#define IB_PSN_IS_INVALID(a) ((a) & ~IB_PSN_MAX)
#define IB_PSN_IS_VALID(a) (!IB_PSN_IS_INVALID(a))

/* Transport services. */
typedef u_int32_t IB_ts_t;
enum { IB_TS_RC = 0, IB_TS_RD = 1, IB_TS_UC = 2, IB_TS_UD = 3, IB_TS_RAW = 4 };

typedef u_int32_t IB_mtu_t;
enum { MTU256 = 1, MTU512 = 2, MTU1024 = 3, MTU2048 = 4, MTU4096 = 5 };

#define IB_LOCAL_ACK_TIMEOUT_NUM_BITS 5
#define IB_RNR_NAK_TIMER_NUM_BITS 5

/* How long a sender waits for a receiver that is not ready. The names are in milliseconds. */
typedef u_int32_t IB_rnr_nak_timer_code_t;
enum {
  IB_RNR_NAK_TIMER_655_36 = 0,
  IB_RNR_NAK_TIMER_0_01 = 1,
  IB_RNR_NAK_TIMER_0_02 = 2,
  IB_RNR_NAK_TIMER_0_03 = 3,
  IB_RNR_NAK_TIMER_0_04 = 4,
  IB_RNR_NAK_TIMER_0_06 = 5,
  IB_RNR_NAK_TIMER_0_08 = 6,
  IB_RNR_NAK_TIMER_0_12 = 7,
  IB_RNR_NAK_TIMER_0_16 = 8,
  IB_RNR_NAK_TIMER_0_24 = 9,
  IB_RNR_NAK_TIMER_0_32 = 10,
  IB_RNR_NAK_TIMER_0_48 = 11,
  IB_RNR_NAK_TIMER_0_64 = 12,
  IB_RNR_NAK_TIMER_0_96 = 13,
  IB_RNR_NAK_TIMER_1_28 = 14,
  IB_RNR_NAK_TIMER_1_92 = 15,
  IB_RNR_NAK_TIMER_2_56 = 16,
  IB_RNR_NAK_TIMER_3_84 = 17,
  IB_RNR_NAK_TIMER_5_12 = 18,
  IB_RNR_NAK_TIMER_7_68 = 19,
  IB_RNR_NAK_TIMER_10_24 = 20,
  IB_RNR_NAK_TIMER_15_36 = 21,
  IB_RNR_NAK_TIMER_20_48 = 22,
  IB_RNR_NAK_TIMER_30_72 = 23,
  IB_RNR_NAK_TIMER_40_96 = 24,
  IB_RNR_NAK_TIMER_61_44 = 25,
  IB_RNR_NAK_TIMER_81_92 = 26,
  IB_RNR_NAK_TIMER_122_88 = 27,
  IB_RNR_NAK_TIMER_163_84 = 28,
  IB_RNR_NAK_TIMER_245_76 = 29,
  IB_RNR_NAK_TIMER_327_68 = 30,
  IB_RNR_NAK_TIMER_491_52 = 31
};

typedef enum {
  PORT_NOP = 0,
  PORT_DOWN = 1,
  PORT_INITIALIZE = 2,
  PORT_ARMED = 3,
  PORT_ACTIVE = 4
} IB_port_state_t;

typedef u_int32_t IB_port_cap_mask_t;
typedef enum {
  IB_CAP_MASK_IS_SM = 0x2,
  IB_CAP_MASK_IS_NOTICE_SUP = 0x4,
  IB_CAP_MASK_IS_TRAP_SUP = 0x8,
  IB_CAP_MASK_IS_AUTO_MIGR_SUP = 0x20,
  IB_CAP_MASK_IS_SL_MAP_SUP = 0x40,
  IB_CAP_MASK_IS_MKEY_NVRAM = 0x80,
  IB_CAP_MASK_IS_PKEY_NVRAM = 0x100,
  IB_CAP_MASK_IS_LED_INFO_SUP = 0x200,
  IB_CAP_MASK_IS_SM_DISABLED = 0x400,
  IB_CAP_MASK_IS_SYS_IMAGE_GUID_SUP = 0x800,
  IB_CAP_MASK_IS_PKEY_SW_EXT_PORT_TRAP_SUP = 0x1000,
  IB_CAP_MASK_IS_CONN_MGMT_SUP = 0x10000,
  IB_CAP_MASK_IS_SNMP_TUNN_SUP = 0x20000,
  IB_CAP_MASK_IS_REINIT_SUP = 0x40000,
  IB_CAP_MASK_IS_DEVICE_MGMT_SUP = 0x80000,
  IB_CAP_MASK_IS_VENDOR_CLS_SUP = 0x100000,
  IB_CAP_MASK_IS_DR_NOTICE_SUP = 0x200000,
  IB_CAP_MASK_IS_CAP_MASK_NOTICE_SUP = 0x400000,
  IB_CAP_MASK_IS_BOOT_MGMT_SUP = 0x800000
} IB_capability_mask_bits_t;

#define IB_CAP_MASK_CLR_ALL(mask) ((mask) = 0)
#define IB_CAP_MASK_SET(mask, attr) ((mask) |= (attr))
#define IB_CAP_MASK_CLR(mask, attr) ((mask) &= ~(attr))
#define IB_CAP_IS_SET(mask, attr) (((mask) & (attr)) != 0)

typedef enum {
  IB_WR_RDMA_WRITE = 0,
  IB_WR_RDMA_WRITE_WITH_IMM = 1,
  IB_WR_SEND = 2,
  IB_WR_SEND_WITH_IMM = 3,
  IB_WR_RDMA_READ = 4,
  IB_WR_ATOMIC_CMP_AND_SWP = 5,
  IB_WR_ATOMIC_FETCH_AND_ADD = 6,
  IB_WR_RECEIVE = 7
} IB_wr_opcode_t;

typedef enum {
  IB_COMP_SUCCESS = 0,
  IB_COMP_LOC_LEN_ERR = 1,
  IB_COMP_LOC_QP_OP_ERR = 2,
  IB_COMP_LOC_EE_OP_ERR = 3,
  IB_COMP_LOC_PROT_ERR = 4,
  IB_COMP_WR_FLUSH_ERR = 5,
  IB_COMP_MW_BIND_ERR = 6,
  IB_COMP_BAD_RESP_ERR = 7,
  IB_COMP_LOC_ACCS_ERR = 8,
  IB_COMP_REM_INV_REQ_ERR = 9,
  IB_COMP_REM_ACCESS_ERR = 10,
  IB_COMP_REM_OP_ERR = 11,
  IB_COMP_RETRY_EXC_ERR = 12,
  IB_COMP_RNR_RETRY_EXC_ERR = 13,
  IB_COMP_LOC_RDD_VIOL_ERR = 14,
  IB_COMP_REM_INV_RD_REQ_ERR = 15,
  IB_COMP_REM_ABORT_ERR = 16,
  IB_COMP_INV_EECN_ERR = 17,
  IB_COMP_INV_EEC_STATE_ERR = 18,
  IB_COMP_FATAL_ERR = 19,
  IB_COMP_GENERAL_ERR = 20
} IB_comp_status_t;

/* A global route header, unpacked: not the 40 bytes that precede a received datagram. */
typedef struct IB_grh_st {
  u_int8_t IP_version;
  u_int8_t traffic_class;
  u_int32_t flow_label;
  u_int16_t payload_length;
  u_int8_t next_header;
  u_int8_t hop_limit;
  IB_gid_t sgid;
  IB_gid_t dgid;
} IB_grh_t;

typedef struct {
  IB_sl_t sl;
  IB_lid_t dlid;
  u_int8_t src_path_bits;
  IB_static_rate_t static_rate;
  MT_bool grh_flag;
  u_int8_t traffic_class;
  u_int32_t flow_label;
  u_int8_t hop_limit;
  u_int8_t sgid_index;
  IB_gid_t dgid;
} IB_ud_av_t;

typedef struct {
  u_int64_t ibva;
  u_int32_t ibva_l;
  u_int32_t ibva_h;
  IB_rkey_t rkey;
} IB_raddr_t;

typedef struct {
  union {
    MT_virt_addr_t va;
    MT_phys_addr_t pa;
  } addr;
  u_int32_t lkey;
  u_int32_t size;
} IB_sge_t;

typedef struct {
  u_int32_t byte_count;
  u_int32_t entry_count;
  enum { IB_SGE_VIRT = 0, IB_SGE_PHYS = 1 } addr_type;
  IB_sge_t* list;
} IB_sge_list_t;

#include "vapi_bits/subnet.h"

#endif
