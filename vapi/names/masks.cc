// The names of the bits that are set in a mask.
#include <vapi_common.h>

#include <string_view>

#include "vapi/names/name_table.h"

namespace {

using vapi::Name;

// Writes "A+B+" for the set bits, each without the prefix, or "A>" if B does not fit.
const char* write_mask(char* buffer, int size, u_int32_t mask, std::string_view prefix,
                       std::span<const Name> bits) {
  if (buffer == nullptr || size <= 0) return "";
  const std::size_t room = size - 1;
  std::size_t used = 0;
  for (const Name& bit : bits) {
    if ((mask & bit.value) == 0) continue;
    const std::string_view name = bit.symbol + prefix.size();
    if (used + name.size() + 1 > room) {
      if (used == 0 && room > 0) used = 1;
      if (used > 0) buffer[used - 1] = '>';
      break;
    }
    used += name.copy(buffer + used, name.size());
    buffer[used++] = '+';
  }
  buffer[used] = '\0';
  return buffer;
}

}  // namespace

const char* VAPI_hca_cap_sym(char* buf, int bufsz, u_int32_t mask) {
  static constexpr Name kBits[] = {
      VAPI_NAME(VAPI_RESIZE_OUS_WQE_CAP),     VAPI_NAME(VAPI_BAD_PKEY_COUNT_CAP),
      VAPI_NAME(VAPI_BAD_QKEY_COUNT_CAP),     VAPI_NAME(VAPI_RAW_MULTI_CAP),
      VAPI_NAME(VAPI_AUTO_PATH_MIG_CAP),      VAPI_NAME(VAPI_CHANGE_PHY_PORT_CAP),
      VAPI_NAME(VAPI_UD_AV_PORT_ENFORCE_CAP), VAPI_NAME(VAPI_CURR_QP_STATE_MOD_CAP),
      VAPI_NAME(VAPI_SHUTDOWN_PORT_CAP),      VAPI_NAME(VAPI_INIT_TYPE_CAP),
      VAPI_NAME(VAPI_PORT_ACTIVE_EV_CAP),     VAPI_NAME(VAPI_SYS_IMG_GUID_CAP),
      VAPI_NAME(VAPI_RC_RNR_NAK_GEN_CAP),
  };
  return write_mask(buf, bufsz, mask, "VAPI_", kBits);
}

const char* VAPI_hca_attr_mask_sym(char* buf, int bufsz, u_int32_t mask) {
  static constexpr Name kBits[] = {
      VAPI_NAME(HCA_ATTR_IS_SM),
      VAPI_NAME(HCA_ATTR_IS_SNMP_TUN_SUP),
      VAPI_NAME(HCA_ATTR_IS_DEV_MGT_SUP),
      VAPI_NAME(HCA_ATTR_IS_VENDOR_CLS_SUP),
  };
  return write_mask(buf, bufsz, mask, "HCA_ATTR_", kBits);
}

// QP_ATTR_SCHED_QUEUE is left out, as in the original.
const char* VAPI_qp_attr_mask_sym(char* buf, int bufsz, u_int32_t mask) {
  static constexpr Name kBits[] = {
      VAPI_NAME(QP_ATTR_QP_STATE),       VAPI_NAME(QP_ATTR_EN_SQD_ASYN_NOTIF),
      VAPI_NAME(QP_ATTR_QP_NUM),         VAPI_NAME(QP_ATTR_REMOTE_ATOMIC_FLAGS),
      VAPI_NAME(QP_ATTR_PKEY_IX),        VAPI_NAME(QP_ATTR_PORT),
      VAPI_NAME(QP_ATTR_QKEY),           VAPI_NAME(QP_ATTR_AV),
      VAPI_NAME(QP_ATTR_PATH_MTU),       VAPI_NAME(QP_ATTR_TIMEOUT),
      VAPI_NAME(QP_ATTR_RETRY_COUNT),    VAPI_NAME(QP_ATTR_RNR_RETRY),
      VAPI_NAME(QP_ATTR_RQ_PSN),         VAPI_NAME(QP_ATTR_QP_OUS_RD_ATOM),
      VAPI_NAME(QP_ATTR_ALT_PATH),       VAPI_NAME(QP_ATTR_RSRV_1),
      VAPI_NAME(QP_ATTR_RSRV_2),         VAPI_NAME(QP_ATTR_RSRV_3),
      VAPI_NAME(QP_ATTR_RSRV_4),         VAPI_NAME(QP_ATTR_RSRV_5),
      VAPI_NAME(QP_ATTR_RSRV_6),         VAPI_NAME(QP_ATTR_MIN_RNR_TIMER),
      VAPI_NAME(QP_ATTR_SQ_PSN),         VAPI_NAME(QP_ATTR_OUS_DST_RD_ATOM),
      VAPI_NAME(QP_ATTR_PATH_MIG_STATE), VAPI_NAME(QP_ATTR_CAP),
      VAPI_NAME(QP_ATTR_DEST_QP_NUM),
  };
  return write_mask(buf, bufsz, mask, "QP_ATTR_", kBits);
}

const char* VAPI_mrw_acl_mask_sym(char* buf, int bufsz, u_int32_t mask) {
  static constexpr Name kBits[] = {
      VAPI_NAME(VAPI_EN_LOCAL_WRITE), VAPI_NAME(VAPI_EN_REMOTE_WRITE),
      VAPI_NAME(VAPI_EN_REMOTE_READ), VAPI_NAME(VAPI_EN_REMOTE_ATOM),
      VAPI_NAME(VAPI_EN_MEMREG_BIND),
  };
  return write_mask(buf, bufsz, mask, "VAPI_EN_", kBits);
}

const char* VAPI_mr_change_mask_sym(char* buf, int bufsz, u_int32_t mask) {
  static constexpr Name kBits[] = {
      VAPI_NAME(VAPI_MR_CHANGE_TRANS),
      VAPI_NAME(VAPI_MR_CHANGE_PD),
      VAPI_NAME(VAPI_MR_CHANGE_ACL),
  };
  return write_mask(buf, bufsz, mask, "VAPI_MR_", kBits);
}

const char* VAPI_rdma_atom_acl_mask_sym(char* buf, int bufsz, u_int32_t mask) {
  static constexpr Name kBits[] = {
      VAPI_NAME(VAPI_EN_REM_WRITE),
      VAPI_NAME(VAPI_EN_REM_READ),
      VAPI_NAME(VAPI_EN_REM_ATOMIC_OP),
  };
  return write_mask(buf, bufsz, mask, "VAPI_EN_REM_", kBits);
}
