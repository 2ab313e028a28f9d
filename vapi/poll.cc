// Taking completions from a CQ, at once or by waiting for them.
#include <endian.h>
#include <vapi.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/log.h"
#include "vapi/completion_errors.h"
#include "vapi/objects.h"

namespace vapi {
namespace {

using verbs_backend::CompletionWaiter;
using verbs_backend::Doorbell;
using verbs_backend::Polled;
using verbs_backend::Summary;

// By `ibv_wr_opcode`.
constexpr struct {
  VAPI_cqe_opcode_t opcode;
  MT_bool has_immediate = FALSE;
} kSends[] = {
    {VAPI_CQE_SQ_RDMA_WRITE},      {VAPI_CQE_SQ_RDMA_WRITE, TRUE}, {VAPI_CQE_SQ_SEND_DATA},
    {VAPI_CQE_SQ_SEND_DATA, TRUE}, {VAPI_CQE_SQ_RDMA_READ},        {VAPI_CQE_SQ_COMP_SWAP},
    {VAPI_CQE_SQ_FETCH_ADD},       {VAPI_CQE_INVAL_OPCODE},        {VAPI_CQE_SQ_BIND_MRW}};
static_assert(kSends[IBV_WR_BIND_MW].opcode == VAPI_CQE_SQ_BIND_MRW);

void identify(const Summary& request, const ibv_wc& completion, std::uint32_t slots_released,
              VAPI_wc_desc_t& out) {
  out.id = request.id;
  out.local_qp_num = completion.qp_num;
  out.free_res_count = slots_released;
}

void translate_success(const Summary& request, const ibv_wc& completion,
                       std::uint32_t slots_released, VAPI_wc_desc_t& out) {
  identify(request, completion, slots_released, out);
  out.status = VAPI_SUCCESS;
  if (request.is_receive()) {
    static_assert(VAPI_CQE_RQ_RDMA_WITH_IMM - VAPI_CQE_RQ_SEND_DATA ==
                  IBV_WC_RECV_RDMA_WITH_IMM - IBV_WC_RECV);
    out.opcode =
        static_cast<VAPI_cqe_opcode_t>(completion.opcode - IBV_WC_RECV + VAPI_CQE_RQ_SEND_DATA);
    out.byte_len = completion.byte_len;
    out.imm_data_valid = (completion.wc_flags & IBV_WC_WITH_IMM) != 0;
    out.imm_data = be32toh(completion.imm_data);
  } else {
    const auto& send = kSends[request.operation];
    out.opcode = send.opcode;
    out.byte_len = static_cast<std::uint32_t>(request.length);
    out.imm_data_valid = send.has_immediate;
  }
}

void translate(const Summary& request, const ibv_wc& completion, std::uint32_t slots_released,
               VAPI_wc_desc_t& out) {
  if (completion.status != IBV_WC_SUCCESS) {
    // The device's opcode and length mean nothing now.
    static_assert(+VAPI_COMP_FATAL_ERR == +IBV_WC_FATAL_ERR);
    identify(request, completion, slots_released, out);
    out.status = std::min<VAPI_wc_status_t>(completion.status, VAPI_COMP_GENERAL_ERR);
    out.opcode = request.is_receive() ? VAPI_CQE_RQ_SEND_DATA : VAPI_CQE_SQ_SEND_DATA;
    out.vendor_err_syndrome = completion.vendor_err;
    return explain_completion_error(out.status, request.is_receive());
  }
  translate_success(request, completion, slots_released, out);
  if (request.operation != verbs_backend::kDatagramReceive) return;

  VAPI_remote_node_addr_t& sender = out.remote_node_addr;
  sender.type = VAPI_RNA_UD;
  sender.slid = completion.slid;
  sender.sl = completion.sl;
  sender.qp_ety.qp = completion.src_qp;
  sender.ee_dlid.dst_path_bits = completion.dlid_path_bits;
  out.grh_flag = (completion.wc_flags & IBV_WC_GRH) != 0;
}

template <auto Translate = translate>
auto deliver_to(VAPI_wc_desc_t& out) {
  return [&](const Summary& request, const ibv_wc& completion, std::uint32_t slots_released) {
    Translate(request, completion, slots_released, out);
  };
}

VAPI_ret_t result_of(Polled polled) {
  if (polled == Polled::kEmpty) return VAPI_CQ_EMPTY;
  return polled == Polled::kCompletion ? VAPI_OK : VAPI_EFATAL;
}

// An empty poll leaves `out` alone: NetPIPE's two threads share one record.
VAPI_ret_t poll_cq(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle, VAPI_wc_desc_t* out) {
  return with_locked<Cq>(hca, handle, kOwnLock, [out](Cq& cq) {
    return out != nullptr ? result_of(cq.queue.poll(deliver_to(*out))) : VAPI_EINVAL_PARAM;
  });
}

// Empty polls would drown the trace.
[[gnu::noinline]] VAPI_ret_t poll_and_trace(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t cq,
                                            VAPI_wc_desc_t* completion) {
  const VAPI_ret_t result = poll_cq(hca, cq, completion);
  if (result == VAPI_CQ_EMPTY || !base::may_trace()) return result;
  return trace("VAPI_poll_cq", {{"hca", hca}, {"cq", cq}, {"wc", out(completion)}}, result);
}

VAPI_ret_t find_waiter(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle, std::shared_ptr<Hca>& owner,
                       std::shared_ptr<CompletionWaiter>& waiter) {
  return with_locked<Cq>(hca, handle, kOwnLock, [&](Cq& cq) {
    owner = cq.hca;
    waiter = cq.listening.waiter;
    return waiter ? VAPI_OK : VAPI_EINVAL_PARAM;
  });
}

// A thread may be cancelled in here, so nothing is locked while it sleeps.
VAPI_ret_t poll_cq_block(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle, MT_size_t microseconds,
                         VAPI_wc_desc_t* out) {
  std::shared_ptr<Hca> owner;
  std::shared_ptr<CompletionWaiter> waiter;
  if (const VAPI_ret_t found = find_waiter(hca, handle, owner, waiter); found != VAPI_OK) {
    return found;
  }
  const CompletionWaiter::Visit visit(*waiter);

  // Longer than this is for ever, and would overflow the clock.
  constexpr MT_size_t kLongestTimeout = MT_size_t{1} << 50;
  using Clock = std::chrono::steady_clock;
  // About what falling asleep and being woken costs.
  constexpr std::chrono::microseconds kWatchBeforeSleeping{20};
  const Clock::time_point start = Clock::now();
  std::optional<Clock::time_point> deadline;
  if (microseconds != 0 && microseconds < kLongestTimeout) {
    deadline = start + std::chrono::microseconds(microseconds);
  }

  for (auto woken = Doorbell::Woken::kByBell;;) {
    VAPI_ret_t result = poll_cq(hca, handle, out);
    if (result != VAPI_CQ_EMPTY || waiter->take_interruption()) return result;
    if (woken == Doorbell::Woken::kBySignal) return VAPI_EINTR;

    verbs_backend::Timeout left;
    if (deadline) left = *deadline - Clock::now();
    if (left && left->count() <= 0) return VAPI_ETIMEOUT;
    if (Clock::now() < start + kWatchBeforeSleeping) {
      pthread_testcancel();
      std::this_thread::yield();
      continue;
    }

    result = with_locked<Cq>(hca, handle, kOwnLock, [](Cq& cq) {
      return cq.queue.arm_for_next() ? VAPI_OK : VAPI_EFATAL;
    });
    if (result != VAPI_OK) return result;
    woken = waiter->sleep(left);
  }
}

}  // namespace

extern "C" {

[[gnu::flatten]] VAPI_ret_t VAPI_poll_cq(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle,
                                         VAPI_wc_desc_t* out) {
  return try_usual_case<Cq>(
      hca, handle, kOwnLock, [=](Cq& cq) { return out != nullptr && cq.queue.can_poll_directly(); },
      [=](Cq& cq) {
        return result_of(
            cq.queue.poll_directly(deliver_to<translate_success>(*out), deliver_to(*out)));
      },
      [=] { return poll_and_trace(hca, handle, out); });
}

VAPI_ret_t EVAPI_peek_cq(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle, VAPI_cqe_num_t count) {
  const VAPI_ret_t result = with_locked<Cq>(hca, handle, kOwnLock, [&](Cq& cq) {
    if (count == 0 || count > cq.size) return VAPI_E2BIG_CQ_NUM;
    if (cq.queue.ready_count() < count) cq.queue.collect();
    return cq.queue.ready_count() >= count ? VAPI_OK : VAPI_CQ_EMPTY;
  });
  if (!base::may_trace() || result == VAPI_CQ_EMPTY) return result;
  return trace(__func__, {{"hca", hca}, {"cq", handle}, {"count", count}}, result);
}

VAPI_ret_t EVAPI_poll_cq_block(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t cq, MT_size_t timeout_usec,
                               VAPI_wc_desc_t* completion) {
  const VAPI_ret_t result = poll_cq_block(hca, cq, timeout_usec, completion);
  if (!base::may_trace()) return result;
  return trace(__func__,
               {{"hca", hca}, {"cq", cq}, {"timeout", timeout_usec}, {"wc", out(completion)}},
               result);
}

VAPI_ret_t EVAPI_poll_cq_unblock(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle) {
  const VAPI_ret_t result = with_locked<Cq>(hca, handle, kOwnLock, [](Cq& cq) {
    if (!cq.listening.waiter) return VAPI_EINVAL_PARAM;
    cq.listening.waiter->interrupt();
    return VAPI_OK;
  });
  return base::may_trace() ? trace(__func__, {{"hca", hca}, {"cq", handle}}, result) : result;
}

}  // extern "C"
}  // namespace vapi
