// The name and the meaning of each return code.
#include <vapi_common.h>

#include "vapi/names/name_table.h"

namespace vapi {
namespace {

constexpr Name kUnknownCode{0, "VAPI_UNKNOWN_ERROR", "VAPI_UNKNOWN_ERROR"};

constexpr Name kCodes[] = {
    VAPI_NAME(VAPI_OK, "The call succeeded"),
    VAPI_NAME(VAPI_EGEN, "The call failed, for no more specific reason"),
    VAPI_NAME(VAPI_EFATAL, "The adapter has failed"),
    VAPI_NAME(VAPI_EAGAIN, "Out of resources for now"),
    VAPI_NAME(VAPI_ENOMEM, "Out of memory, or of memory that may be locked"),
    VAPI_NAME(VAPI_EBUSY, "The object is still in use"),
    VAPI_NAME(VAPI_ETIMEOUT, "The time ran out"),
    VAPI_NAME(VAPI_EINTR, "A signal ended the wait"),
    VAPI_NAME(VAPI_EPERM, "Permission denied"),
    VAPI_NAME(VAPI_ENOSYS, "The operation is not supported"),
    VAPI_NAME(VAPI_ESYSCALL, "A system call failed"),
    VAPI_NAME(VAPI_EINVAL_PARAM, "An argument is not valid"),
    VAPI_NAME(VAPI_EINVAL_HCA_HNDL, "Not the handle of an open adapter"),
    VAPI_NAME(VAPI_EINVAL_HCA_ID, "No usable adapter has that name"),
    VAPI_NAME(VAPI_EINVAL_COUNTER, "No such counter"),
    VAPI_NAME(VAPI_EINVAL_COUNT_VAL, "The counter cannot take that value"),
    VAPI_NAME(VAPI_EINVAL_PD_HNDL, "Not the handle of a protection domain"),
    VAPI_NAME(VAPI_EINVAL_RD_UNSUPPORTED, "Reliable datagrams are not supported"),
    VAPI_NAME(VAPI_EINVAL_RDD_HNDL, "Not the handle of a reliable datagram domain"),
    VAPI_NAME(VAPI_EINVAL_AV_HNDL, "Not an address handle"),
    VAPI_NAME(VAPI_E2BIG_WR_NUM, "More work requests than the queue can hold"),
    VAPI_NAME(VAPI_E2BIG_SG_NUM, "More scatter or gather entries than the adapter allows"),
    VAPI_NAME(VAPI_EINVAL_SERVICE_TYPE, "The transport service does not fit this call"),
    VAPI_NAME(VAPI_ENOSYS_ATTR, "The transition does not take one of the attributes"),
    VAPI_NAME(VAPI_EINVAL_ATTR, "The transition lacks an attribute that it needs"),
    VAPI_NAME(VAPI_ENOSYS_ATOMIC, "Atomic operations are not supported"),
    VAPI_NAME(VAPI_EINVAL_PKEY_IX, "The P_Key index is beyond the table"),
    VAPI_NAME(VAPI_EINVAL_PKEY_TBL_ENTRY, "The P_Key at that index is not valid"),
    VAPI_NAME(VAPI_EINVAL_QP_HNDL, "Not the handle of a queue pair"),
    VAPI_NAME(VAPI_EINVAL_QP_STATE, "The queue pair's state does not allow this"),
    VAPI_NAME(VAPI_EINVAL_SRQ_HNDL,
              "Not the handle of a shared receive queue, or the queue pair uses one"),
    VAPI_NAME(VAPI_ESRQ, "The shared receive queue has failed"),
    VAPI_NAME(VAPI_EINVAL_EEC_HNDL, "Not the handle of an end-to-end context"),
    VAPI_NAME(VAPI_EINVAL_MIG_STATE, "The path migration state is not valid"),
    VAPI_NAME(VAPI_EINVAL_MTU, "The MTU is not valid on this port"),
    VAPI_NAME(VAPI_EINVAL_PORT, "The adapter has no such port"),
    VAPI_NAME(VAPI_EINVAL_RNR_NAK_TIMER, "The receiver-not-ready timer is out of range"),
    VAPI_NAME(VAPI_EINVAL_LOCAL_ACK_TIMEOUT, "The acknowledgement timeout is out of range"),
    VAPI_NAME(VAPI_E2BIG_RAW_DGRAM_NUM, "Too many raw datagram queue pairs"),
    VAPI_NAME(VAPI_EINVAL_QP_TYPE, "No such kind of special queue pair"),
    VAPI_NAME(VAPI_ENOSYS_RAW, "Raw datagrams are not supported"),
    VAPI_NAME(VAPI_EINVAL_CQ_HNDL, "Not the handle of a completion queue"),
    VAPI_NAME(VAPI_E2BIG_CQ_NUM, "The number of completion entries is out of range"),
    VAPI_NAME(VAPI_CQ_EMPTY, "The completion queue is empty"),
    VAPI_NAME(VAPI_EINVAL_VA, "The address is not valid"),
    VAPI_NAME(VAPI_EINVAL_LEN, "The length is not valid"),
    VAPI_NAME(VAPI_EINVAL_ACL, "The access rights conflict with each other or with the pages"),
    VAPI_NAME(VAPI_EINVAL_PADDR, "The physical address is not valid"),
    VAPI_NAME(VAPI_EINVAL_OFST, "The offset is not valid"),
    VAPI_NAME(VAPI_EINVAL_MR_HNDL, "Not the handle of a memory region"),
    VAPI_NAME(VAPI_EINVAL_MW_HNDL, "Not the handle of a memory window"),
    VAPI_NAME(VAPI_EINVAL_OP, "This queue does not take that opcode"),
    VAPI_NAME(VAPI_EINVAL_NOTIF_TYPE, "No such kind of notification"),
    VAPI_NAME(VAPI_EINVAL_SG_FMT, "The scatter or gather list is malformed"),
    VAPI_NAME(VAPI_EINVAL_SG_NUM,
              "The request has more entries or inline bytes than the queue allows"),
    VAPI_NAME(VAPI_E2BIG_MCG_SIZE, "The multicast group is full"),
    VAPI_NAME(VAPI_EINVAL_MCG_GID,
              "Not a multicast GID, or not one that the queue pair is attached to"),
    VAPI_NAME(VAPI_EOL, "The list has ended"),
};

}  // namespace
}  // namespace vapi

const char* VAPI_strerror(VAPI_ret_t errnum) {
  return vapi::find_name(vapi::kCodes, errnum, vapi::kUnknownCode).meaning;
}

const char* VAPI_strerror_sym(VAPI_ret_t errnum) {
  return vapi::find_name(vapi::kCodes, errnum, vapi::kUnknownCode).symbol;
}
