// The name of each enumerator.
#include <vapi_common.h>

#include "base/raw_enum.h"
#include "vapi/names/name_table.h"

namespace {

using vapi::Name;

template <typename Enum>
const char* symbol_of(const Enum& value, std::span<const Name> names) {
  static constexpr Name kUnknown{0, "UnKnown"};
  return find_name(names, base::raw(value), kUnknown).symbol;
}

}  // namespace

const char* VAPI_atomic_cap_sym(VAPI_atomic_cap_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_ATOMIC_CAP_NONE),
      VAPI_NAME(VAPI_ATOMIC_CAP_HCA),
      VAPI_NAME(VAPI_ATOMIC_CAP_GLOB),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_sig_type_sym(VAPI_sig_type_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_SIGNAL_ALL_WR),
      VAPI_NAME(VAPI_SIGNAL_REQ_WR),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_ts_type_sym(VAPI_ts_type_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_TS_RC), VAPI_NAME(VAPI_TS_RD),  VAPI_NAME(VAPI_TS_UC),
      VAPI_NAME(VAPI_TS_UD), VAPI_NAME(VAPI_TS_RAW),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_qp_state_sym(VAPI_qp_state_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_RESET), VAPI_NAME(VAPI_INIT), VAPI_NAME(VAPI_RTR), VAPI_NAME(VAPI_RTS),
      VAPI_NAME(VAPI_SQD),   VAPI_NAME(VAPI_SQE),  VAPI_NAME(VAPI_ERR),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_mig_state_sym(VAPI_mig_state_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_MIGRATED),
      VAPI_NAME(VAPI_REARM),
      VAPI_NAME(VAPI_ARMED),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_special_qp_sym(VAPI_special_qp_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_REGULAR_QP),  VAPI_NAME(VAPI_SMI_QP),     VAPI_NAME(VAPI_GSI_QP),
      VAPI_NAME(VAPI_RAW_IPV6_QP), VAPI_NAME(VAPI_RAW_ETY_QP),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_mrw_type_sym(VAPI_mrw_type_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_MR),
      VAPI_NAME(VAPI_MW),
      VAPI_NAME(VAPI_MPR),
      VAPI_NAME(VAPI_MSHAR),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_remote_node_addr_sym(VAPI_remote_node_addr_type_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_RNA_RD),
      VAPI_NAME(VAPI_RNA_UD),
      VAPI_NAME(VAPI_RNA_RAW_ETY),
      VAPI_NAME(VAPI_RNA_RAW_IPV6),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_wr_opcode_sym(VAPI_wr_opcode_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_RDMA_WRITE),
      VAPI_NAME(VAPI_RDMA_WRITE_WITH_IMM),
      VAPI_NAME(VAPI_SEND),
      VAPI_NAME(VAPI_SEND_WITH_IMM),
      VAPI_NAME(VAPI_RDMA_READ),
      VAPI_NAME(VAPI_ATOMIC_CMP_AND_SWP),
      VAPI_NAME(VAPI_ATOMIC_FETCH_AND_ADD),
      VAPI_NAME(VAPI_RECEIVE),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_cqe_opcode_sym(VAPI_cqe_opcode_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_CQE_SQ_SEND_DATA), VAPI_NAME(VAPI_CQE_SQ_RDMA_WRITE),
      VAPI_NAME(VAPI_CQE_SQ_RDMA_READ), VAPI_NAME(VAPI_CQE_SQ_COMP_SWAP),
      VAPI_NAME(VAPI_CQE_SQ_FETCH_ADD), VAPI_NAME(VAPI_CQE_SQ_BIND_MRW),
      VAPI_NAME(VAPI_CQE_RQ_SEND_DATA), VAPI_NAME(VAPI_CQE_RQ_RDMA_WITH_IMM),
      VAPI_NAME(VAPI_CQE_INVAL_OPCODE),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_wc_status_sym(VAPI_wc_status_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_SUCCESS),           VAPI_NAME(VAPI_LOC_LEN_ERR),
      VAPI_NAME(VAPI_LOC_QP_OP_ERR),     VAPI_NAME(VAPI_LOC_EE_OP_ERR),
      VAPI_NAME(VAPI_LOC_PROT_ERR),      VAPI_NAME(VAPI_WR_FLUSH_ERR),
      VAPI_NAME(VAPI_MW_BIND_ERR),       VAPI_NAME(VAPI_BAD_RESP_ERR),
      VAPI_NAME(VAPI_LOC_ACCS_ERR),      VAPI_NAME(VAPI_REM_INV_REQ_ERR),
      VAPI_NAME(VAPI_REM_ACCESS_ERR),    VAPI_NAME(VAPI_REM_OP_ERR),
      VAPI_NAME(VAPI_RETRY_EXC_ERR),     VAPI_NAME(VAPI_RNR_RETRY_EXC_ERR),
      VAPI_NAME(VAPI_LOC_RDD_VIOL_ERR),  VAPI_NAME(VAPI_REM_INV_RD_REQ_ERR),
      VAPI_NAME(VAPI_REM_ABORT_ERR),     VAPI_NAME(VAPI_INV_EECN_ERR),
      VAPI_NAME(VAPI_INV_EEC_STATE_ERR), VAPI_NAME(VAPI_COMP_FATAL_ERR),
      VAPI_NAME(VAPI_COMP_GENERAL_ERR),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_comp_type_sym(VAPI_comp_type_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_SIGNALED),
      VAPI_NAME(VAPI_UNSIGNALED),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_cq_notif_sym(VAPI_cq_notif_type_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_NOTIF_NONE),
      VAPI_NAME(VAPI_SOLIC_COMP),
      VAPI_NAME(VAPI_NEXT_COMP),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_event_record_sym(VAPI_event_record_type_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_QP_PATH_MIGRATED),
      VAPI_NAME(VAPI_EEC_PATH_MIGRATED),
      VAPI_NAME(VAPI_QP_COMM_ESTABLISHED),
      VAPI_NAME(VAPI_EEC_COMM_ESTABLISHED),
      VAPI_NAME(VAPI_SEND_QUEUE_DRAINED),
      VAPI_NAME(VAPI_RECEIVE_QUEUE_DRAINED),
      VAPI_NAME(VAPI_SRQ_LIMIT_REACHED),
      VAPI_NAME(VAPI_SRQ_CATASTROPHIC_ERROR),
      VAPI_NAME(VAPI_CQ_ERROR),
      VAPI_NAME(VAPI_LOCAL_WQ_INV_REQUEST_ERROR),
      VAPI_NAME(VAPI_LOCAL_WQ_ACCESS_VIOL_ERROR),
      VAPI_NAME(VAPI_LOCAL_WQ_CATASTROPHIC_ERROR),
      VAPI_NAME(VAPI_PATH_MIG_REQ_ERROR),
      VAPI_NAME(VAPI_LOCAL_EEC_CATASTROPHIC_ERROR),
      VAPI_NAME(VAPI_LOCAL_CATASTROPHIC_ERROR),
      VAPI_NAME(VAPI_PORT_ERROR),
      VAPI_NAME(VAPI_PORT_ACTIVE),
  };
  return symbol_of(e, kNames);
}

const char* VAPI_event_syndrome_sym(VAPI_event_syndrome_t e) {
  static constexpr Name kNames[] = {
      VAPI_NAME(VAPI_EV_SYNDROME_NONE),
      VAPI_NAME(VAPI_CATAS_ERR_FW_INTERNAL),
      VAPI_NAME(VAPI_CATAS_ERR_EQ_OVERFLOW),
      VAPI_NAME(VAPI_CATAS_ERR_MISBEHAVED_UAR_PAGE),
      VAPI_NAME(VAPI_CATAS_ERR_UPLINK_BUS_ERR),
      VAPI_NAME(VAPI_CATAS_ERR_HCA_DDR_DATA_ERR),
      VAPI_NAME(VAPI_CATAS_ERR_INTERNAL_PARITY_ERR),
      VAPI_NAME(VAPI_CATAS_ERR_MASTER_ABORT),
      VAPI_NAME(VAPI_CATAS_ERR_GO_BIT),
      VAPI_NAME(VAPI_CATAS_ERR_CMD_TIMEOUT),
      VAPI_NAME(VAPI_CATAS_ERR_FATAL_CR),
      VAPI_NAME(VAPI_CATAS_ERR_FATAL_TOKEN),
      VAPI_NAME(VAPI_CATAS_ERR_GENERAL),
      VAPI_NAME(VAPI_CQ_ERR_OVERRUN),
      VAPI_NAME(VAPI_CQ_ERR_ACCESS_VIOL),
  };
  return symbol_of(e, kNames);
}
