/* Part of ib_defs.h: the subnet management attributes of ports, nodes and switches, unpacked. */
#ifndef VAPI_COMPAT_VAPI_BITS_SUBNET_H
#define VAPI_COMPAT_VAPI_BITS_SUBNET_H

#include "../ib_defs.h"

typedef u_int8_t IB_arbitration_weight_t;
typedef u_int8_t IB_high_prio_limit_t;
typedef u_int16_t IB_dev_id_t;
typedef u_int8_t IB_node_description_t[64];

typedef u_int8_t IB_link_width_t;
#define W1X 1
#define W4X 2
#define W12X 8
#define W_SET2SUPPORTED 255

typedef enum { S_NOP = 0, S2GB5 = 1 } IB_link_speed_t;

typedef enum {
  PHY_NOP = 0,
  PHY_SLEEP = 1,
  PHY_POLLING = 2,
  PHY_DISABLED = 3,
  PHY_PORT_CONF_TRAINING = 4,
  PHY_LINK_UP = 5,
  PHY_LINK_ERR_REC0 = 6
} IB_phy_state_t;

typedef enum { VL0 = 1, VL0_1 = 2, VL0_3 = 3, VL0_7 = 4, VL0_14 = 5 } IB_vl_cap_t;

typedef enum { NODE_CA = 1, NODE_SWITCH = 2, NODE_ROUTER = 3 } IB_node_type_t;

typedef enum { PRIO_HIGH = 0, PRIO_LOW = 1 } IB_arbitration_prio_t;

struct IB_port_info_st {
  u_int64_t m_key;
  IB_gid_prefix_t gid_prefix;
  IB_lid_t lid;
  IB_lid_t master_sm_lid;
  IB_port_cap_mask_t capability_mask;
  u_int16_t diag_code;
  u_int16_t m_key_lease_period;
  IB_port_t local_port_num;
  IB_link_width_t link_width_enabled;
  IB_link_width_t link_width_supported;
  IB_link_width_t link_width_active;
  IB_link_speed_t link_speed_supported;
  IB_port_state_t port_state;
  IB_phy_state_t phy_state;
  IB_phy_state_t down_default_state;
  u_int8_t m_key_protect;
  u_int8_t lmc;
  IB_link_speed_t link_speed_active;
  IB_link_speed_t link_speed_enabled;
  IB_mtu_t neighbor_mtu;
  IB_sl_t master_sm_sl;
  IB_vl_cap_t vl_cap;
  u_int8_t vl_high_limit;
  u_int8_t vl_arbitration_high_cap;
  u_int8_t vl_arbitration_low_cap;
  IB_mtu_t mtu_cap;
  u_int8_t vl_stall_count;
  u_int8_t hoq_life;
  IB_vl_cap_t operational_vl;
  MT_bool partition_enforcement_inbound;
  MT_bool partition_enforcement_outbound;
  MT_bool filter_raw_inbound;
  MT_bool filter_raw_outbound;
  u_int16_t m_key_violations;
  u_int16_t p_key_violations;
  u_int16_t q_key_violations;
  u_int8_t guid_cap;
  u_int8_t subnet_t_o;
  u_int8_t resp_time_val;
  u_int8_t local_phy_errs;
  u_int8_t overrun_errs;
};

struct IB_node_info_st {
  u_int8_t base_version;
  u_int8_t class_version;
  IB_node_type_t node_type;
  u_int8_t num_ports;
  IB_guid_t node_guid;
  IB_guid_t port_guid;
  u_int16_t partition_cap;
  IB_dev_id_t dev_id;
  u_int32_t dev_rev;
  IB_port_t local_port_num;
  u_int32_t vendor_id;
};

struct IB_switch_info_st {
  u_int16_t linear_fdb_cap;
  u_int16_t random_fdb_cap;
  u_int16_t mcast_fdb_cap;
  u_int16_t linear_fdb_top;
  IB_port_t default_port;
  IB_port_t default_mcast_primary_port;
  IB_port_t default_mcast_not_primary_port;
  u_int8_t lifetime_val;
  MT_bool port_state_change;
  u_int16_t lids_per_port;
  u_int16_t partition_enforcement_cap;
  MT_bool inbound_enforcement_cap;
  MT_bool outbound_enforcement_cap;
  MT_bool filter_raw_packet_inbound_cap;
  MT_bool filter_raw_packet_outbound_cap;
};

struct IB_vl_weight_element_st {
  IB_vl_t vl;
  IB_arbitration_weight_t weight;
};

#define IB_MAX_VL_ARBITRATION_ENTRIES 64
#define SET_END_OF_VL_WEIGHT_TAB(vlw) ((vlw).weight = 0)
#define IS_END_OF_VL_WEIGHT_TAB(vlw) ((vlw).weight == 0)

#endif
