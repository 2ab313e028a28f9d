#include "vapi/completion_errors.h"

#include <vapi_common.h>

#include "base/log.h"

namespace vapi {
namespace {

const char* explanation(VAPI_wc_status_t status, bool is_receive) {
  switch (status) {
    case VAPI_LOC_LEN_ERR:
      return is_receive ? "the message was longer than the buffer (UD needs 40 bytes to spare)"
                        : "the message is longer than the port allows (see max_msg_sz)";
    case VAPI_LOC_QP_OP_ERR:
      return "the device could not carry out the request; check its list, opcode and alignment";
    case VAPI_LOC_PROT_ERR:
      return "a buffer lies outside the region of its lkey, or that region is gone, is in another "
             "PD or lacks VAPI_EN_LOCAL_WRITE";
    case VAPI_MW_BIND_ERR:
      return "the window could not be bound; check its PD and the region's rights";
    case VAPI_LOC_ACCS_ERR:
      return "the peer's RDMA write with immediate data had a wrong key, address or length";
    case VAPI_REM_INV_REQ_ERR:
      return "the peer's receive buffer was too short, an atomic was misaligned, or the peer's QP "
             "does not allow the operation (see remote_atomic_flags and qp_ous_rd_atom)";
    case VAPI_REM_ACCESS_ERR:
      return "the peer has no region with that r_key, address range and access right";
    case VAPI_REM_OP_ERR:
      return "the peer could not complete it, most often because of a bad receive buffer";
    case VAPI_RETRY_EXC_ERR:
      return "the peer did not answer. It has exited, its QP is not in RTR or RTS, or the LID, QP "
             "number or PSN given at RTR is wrong";
    case VAPI_RNR_RETRY_EXC_ERR:
      return "the peer had no receive posted. Post receives sooner, or set rnr_retry to 7 to wait "
             "without limit";
    default:
      return "the device reported a fault of its own; see dmesg";
  }
}

}  // namespace

void explain_completion_error(VAPI_wc_status_t status, bool is_receive) {
  if (status == VAPI_WR_FLUSH_ERR) {
    // The cause has been explained, or the program asked for it.
    base::log_info("requests complete with VAPI_WR_FLUSH_ERR: their QP is in an error state");
    return;
  }
  base::log_error("a %s completed with %s: %s", is_receive ? "receive" : "send",
                  VAPI_wc_status_sym(status), explanation(status, is_receive));
}

}  // namespace vapi
