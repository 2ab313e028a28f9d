// VAPI_modify_qp: the original's rules for transitions, and what the device is told instead.
#include <vapi.h>

#include <algorithm>
#include <cstring>

#include "base/log.h"
#include "vapi/address.h"
#include "vapi/objects.h"

namespace vapi {
namespace {

using Mask = VAPI_qp_attr_mask_t;

constexpr Mask kState = QP_ATTR_QP_STATE;
constexpr Mask kRights = QP_ATTR_REMOTE_ATOMIC_FLAGS | QP_ATTR_QKEY;
constexpr Mask kPlace = QP_ATTR_PKEY_IX | QP_ATTR_PORT;
constexpr Mask kPeer = QP_ATTR_AV | QP_ATTR_PATH_MTU | QP_ATTR_DEST_QP_NUM;
constexpr Mask kRequester =
    QP_ATTR_TIMEOUT | QP_ATTR_RETRY_COUNT | QP_ATTR_RNR_RETRY | QP_ATTR_OUS_DST_RD_ATOM;
constexpr Mask kResponder = QP_ATTR_QP_OUS_RD_ATOM | QP_ATTR_MIN_RNR_TIMER;
constexpr Mask kLive = kRights | QP_ATTR_ALT_PATH | QP_ATTR_PATH_MIG_STATE | QP_ATTR_MIN_RNR_TIMER;

struct Transition {
  VAPI_qp_state_t from;
  VAPI_qp_state_t to;
  Mask required;
  Mask optional;
};

// Beside these, any state may go to RESET or ERR.
constexpr Transition kTransitions[] = {
    {VAPI_RESET, VAPI_RESET, 0, kState},
    {VAPI_RESET, VAPI_INIT, kState | kRights | kPlace, QP_ATTR_SCHED_QUEUE},
    {VAPI_INIT, VAPI_INIT, 0, kRights | kPlace},
    {VAPI_INIT, VAPI_RTR, kState | kPeer | kResponder | QP_ATTR_RQ_PSN,
     kRights | QP_ATTR_ALT_PATH | QP_ATTR_PKEY_IX | QP_ATTR_SCHED_QUEUE},
    {VAPI_RTR, VAPI_RTS, kState | kRequester | QP_ATTR_SQ_PSN, kLive},
    {VAPI_RTS, VAPI_RTS, 0, kLive},
    {VAPI_RTS, VAPI_SQD, kState, QP_ATTR_EN_SQD_ASYN_NOTIF},
    {VAPI_SQD, VAPI_RTS, kState,
     kLive | kPlace | kPeer | kRequester | kResponder | QP_ATTR_SCHED_QUEUE},
    {VAPI_SQE, VAPI_RTS, kState, kRights | QP_ATTR_MIN_RNR_TIMER},
};

Mask attributes_of(VAPI_ts_type_t transport) {
  if (transport == VAPI_TS_UD) {
    return kState | kPlace | QP_ATTR_EN_SQD_ASYN_NOTIF | QP_ATTR_QKEY | QP_ATTR_SQ_PSN |
           QP_ATTR_SCHED_QUEUE;
  }
  return ~(QP_ATTR_QKEY | (transport == VAPI_TS_UC ? kRequester | kResponder : 0));
}

// Returns the state to go to.
VAPI_qp_state_t check_transition(VAPI_ts_type_t transport, VAPI_qp_state_t from,
                                 const VAPI_qp_attr_t& attr, Mask mask) {
  const bool may_stay = from == VAPI_RESET || from == VAPI_INIT || from == VAPI_RTS;
  require((mask & kState) != 0 || may_stay, VAPI_EINVAL_ATTR);
  const VAPI_qp_state_t to = (mask & kState) != 0 ? attr.qp_state : from;

  Transition rule{from, to, kState, 0};
  const auto* const listed = std::ranges::find_if(
      kTransitions, [&](const Transition& known) { return known.from == from && known.to == to; });
  if (listed != std::end(kTransitions)) {
    rule = *listed;
  } else {
    require(to == VAPI_RESET || to == VAPI_ERR, VAPI_EINVAL_QP_STATE);
  }

  const Mask known = attributes_of(transport);
  require((rule.required & known & ~mask) == 0, VAPI_EINVAL_ATTR);
  require((mask & ~((rule.required | rule.optional) & known)) == 0, VAPI_ENOSYS_ATTR);
  return to;
}

void check_values(const Hca& hca, const VAPI_qp_attr_t& attr, Mask mask) {
  const std::uint32_t pkeys = hca.device.port().attributes().pkey_tbl_len;
  if ((mask & QP_ATTR_PORT) != 0) require(attr.port == kPort, VAPI_EINVAL_PORT);
  if ((mask & QP_ATTR_PKEY_IX) != 0) require(attr.pkey_ix < pkeys, VAPI_EINVAL_PKEY_IX);
  if ((mask & QP_ATTR_PATH_MTU) != 0) {
    require(attr.path_mtu >= MTU256 && attr.path_mtu <= MTU4096, VAPI_EINVAL_MTU);
  }
  if ((mask & QP_ATTR_MIN_RNR_TIMER) != 0) {
    require(attr.min_rnr_timer <= IB_RNR_NAK_TIMER_491_52, VAPI_EINVAL_RNR_NAK_TIMER);
  }
  if ((mask & QP_ATTR_PATH_MIG_STATE) != 0) {
    require(raw(attr.path_mig_state) <= VAPI_ARMED, VAPI_EINVAL_MIG_STATE);
  }
  if ((mask & QP_ATTR_ALT_PATH) != 0) {
    require(attr.alt_port == kPort, VAPI_EINVAL_PORT);
    require(attr.alt_pkey_ix < pkeys, VAPI_EINVAL_PKEY_IX);
  }
}

// Each attribute: its bit, its verbs bit, and where it lies in both structures.
struct Span {
  std::size_t offset;
  std::size_t size;
};
struct Attribute {
  Mask bit;
  int verbs_bit;
  Span ours;
  Span theirs;
};

#define SPAN(type, field) \
  { offsetof(type, field), sizeof(type::field) }
#define ATTRIBUTE(bit, field, verbs_bit, verbs_field) \
  { QP_ATTR_##bit, IBV_QP_##verbs_bit, SPAN(VAPI_qp_attr_t, field), SPAN(ibv_qp_attr, verbs_field) }
constexpr Attribute kAttributes[] = {
    ATTRIBUTE(EN_SQD_ASYN_NOTIF, en_sqd_asyn_notif, EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify),
    ATTRIBUTE(REMOTE_ATOMIC_FLAGS, remote_atomic_flags, ACCESS_FLAGS, qp_access_flags),
    ATTRIBUTE(PKEY_IX, pkey_ix, PKEY_INDEX, pkey_index),
    ATTRIBUTE(PORT, port, PORT, port_num),
    ATTRIBUTE(QKEY, qkey, QKEY, qkey),
    ATTRIBUTE(AV, av, AV, ah_attr),
    ATTRIBUTE(PATH_MTU, path_mtu, PATH_MTU, path_mtu),
    ATTRIBUTE(TIMEOUT, timeout, TIMEOUT, timeout),
    ATTRIBUTE(RETRY_COUNT, retry_count, RETRY_CNT, retry_cnt),
    ATTRIBUTE(RNR_RETRY, rnr_retry, RNR_RETRY, rnr_retry),
    ATTRIBUTE(RQ_PSN, rq_psn, RQ_PSN, rq_psn),
    ATTRIBUTE(QP_OUS_RD_ATOM, qp_ous_rd_atom, MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
    ATTRIBUTE(ALT_PATH, alt_av, ALT_PATH, alt_ah_attr),
    ATTRIBUTE(ALT_PATH, alt_pkey_ix, ALT_PATH, alt_pkey_index),
    ATTRIBUTE(ALT_PATH, alt_port, ALT_PATH, alt_port_num),
    ATTRIBUTE(ALT_PATH, alt_timeout, ALT_PATH, alt_timeout),
    ATTRIBUTE(MIN_RNR_TIMER, min_rnr_timer, MIN_RNR_TIMER, min_rnr_timer),
    ATTRIBUTE(SQ_PSN, sq_psn, SQ_PSN, sq_psn),
    ATTRIBUTE(OUS_DST_RD_ATOM, ous_dst_rd_atom, MAX_QP_RD_ATOMIC, max_rd_atomic),
    ATTRIBUTE(PATH_MIG_STATE, path_mig_state, PATH_MIG_STATE, path_mig_state),
    ATTRIBUTE(DEST_QP_NUM, dest_qp_num, DEST_QPN, dest_qp_num),
    {QP_ATTR_SCHED_QUEUE, 0, SPAN(VAPI_qp_attr_t, sched_queue), {}},
};
#undef ATTRIBUTE
#undef SPAN

// Outside the mask, the program's structure is garbage.
VAPI_qp_attr_t merge(VAPI_qp_attr_t into, const VAPI_qp_attr_t& from, Mask mask) {
  for (const auto& [bit, verbs_bit, ours, theirs] : kAttributes) {
    if ((mask & bit) == 0) continue;
    std::memcpy(reinterpret_cast<char*>(&into) + ours.offset,
                reinterpret_cast<const char*>(&from) + ours.offset, ours.size);
  }
  return into;
}

// Retry budgets were sized for a lossless fabric and a host that was never descheduled. They are
// raised to about half a second for a lost packet and a quarter for a late receive.
constexpr std::uint8_t kShortestTimeout = 14;
constexpr std::uint8_t kLongestTimeout = 31;
// 7 stands for no limit on RNR retries, and Soft-RoCE takes it so for the others too.
constexpr std::uint8_t kMostRetries = 6;
constexpr std::uint8_t kEndlessRetries = 7;
constexpr std::uint32_t kShortestFiniteRnrTimer = IB_RNR_NAK_TIMER_40_96;

std::uint8_t lenient_retries(std::uint8_t count) {
  return count >= kEndlessRetries ? kEndlessRetries : kMostRetries;
}

std::uint8_t lenient_timeout(std::uint8_t timeout) {
  return timeout == 0 ? 0 : std::clamp(timeout, kShortestTimeout, kLongestTimeout);
}

// The timer paces the peer's retries. A program that retries without limit is taken to have a
// peer that does too, and for which a longer timer would only be slower.
std::uint8_t lenient_rnr_timer(const VAPI_qp_attr_t& attr) {
  if (attr.rnr_retry >= kEndlessRetries || attr.min_rnr_timer == IB_RNR_NAK_TIMER_655_36) {
    return attr.min_rnr_timer;
  }
  return std::max(attr.min_rnr_timer, kShortestFiniteRnrTimer);
}

unsigned translate_access(VAPI_rdma_atom_acl_t access, const VAPI_hca_cap_t& limits) {
  const bool atomics =
      (access & VAPI_EN_REM_ATOMIC_OP) != 0 && limits.atomic_cap != VAPI_ATOMIC_CAP_NONE;
  return ((access & VAPI_EN_REM_WRITE) != 0 ? IBV_ACCESS_REMOTE_WRITE : 0) |
         ((access & VAPI_EN_REM_READ) != 0 ? IBV_ACCESS_REMOTE_READ : 0) |
         (atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

ibv_qp_attr translate(const VAPI_qp_attr_t& attr, const VAPI_hca_cap_t& limits) {
  ibv_qp_attr verbs{};
  verbs.en_sqd_async_notify = attr.en_sqd_asyn_notif != 0;
  verbs.qp_access_flags = translate_access(attr.remote_atomic_flags, limits);
  verbs.pkey_index = attr.pkey_ix;
  verbs.qkey = attr.qkey;
  verbs.ah_attr = translate_address(attr.av);
  verbs.path_mtu = static_cast<ibv_mtu>(attr.path_mtu);
  verbs.dest_qp_num = attr.dest_qp_num & IB_MULTICAST_QP;
  verbs.rq_psn = attr.rq_psn & IB_PSN_MAX;
  verbs.sq_psn = attr.sq_psn & IB_PSN_MAX;
  verbs.timeout = lenient_timeout(attr.timeout);
  verbs.retry_cnt = lenient_retries(attr.retry_count);
  verbs.rnr_retry = lenient_retries(attr.rnr_retry);
  verbs.min_rnr_timer = lenient_rnr_timer(attr);
  // Programs let an initiator have more reads under way than they let its target accept.
  verbs.max_dest_rd_atomic = attr.qp_ous_rd_atom != 0 ? limits.max_qp_ous_rd_atom : 0;
  verbs.max_rd_atomic = std::min(attr.ous_dst_rd_atom, limits.max_qp_init_rd_atom);
  verbs.path_mig_state = static_cast<ibv_mig_state>(attr.path_mig_state);
  verbs.alt_ah_attr = translate_address(attr.alt_av);
  verbs.alt_pkey_index = attr.alt_pkey_ix;
  verbs.alt_timeout = lenient_timeout(attr.alt_timeout);
  return verbs;
}

int translate_mask(Mask mask) {
  int verbs_mask = IBV_QP_STATE;
  for (const Attribute& attribute : kAttributes) {
    if ((mask & attribute.bit) != 0) verbs_mask |= attribute.verbs_bit;
  }
  return verbs_mask;
}

int differences(const ibv_qp_attr& a, const ibv_qp_attr& b) {
  int mask = 0;
  for (const auto& [bit, verbs_bit, ours, theirs] : kAttributes) {
    if (std::memcmp(reinterpret_cast<const char*>(&a) + theirs.offset,
                    reinterpret_cast<const char*>(&b) + theirs.offset, theirs.size) != 0) {
      mask |= verbs_bit;
    }
  }
  return mask;
}

void note_leniency(const VAPI_qp_attr_t& asked, const ibv_qp_attr& given) {
  if (asked.timeout != given.timeout || asked.retry_count != given.retry_cnt ||
      asked.rnr_retry != given.rnr_retry || asked.min_rnr_timer != given.min_rnr_timer) {
    base::log_info(
        "timeout %u, retry_count %u, rnr_retry %u and min_rnr_timer %u become %u, %u, %u and %u",
        asked.timeout, asked.retry_count, asked.rnr_retry, asked.min_rnr_timer, given.timeout,
        given.retry_cnt, given.rnr_retry, given.min_rnr_timer);
  }
  if (asked.qp_ous_rd_atom != given.max_dest_rd_atomic ||
      asked.ous_dst_rd_atom != given.max_rd_atomic) {
    base::log_info("qp_ous_rd_atom %u and ous_dst_rd_atom %u become %u and %u",
                   asked.qp_ous_rd_atom, asked.ous_dst_rd_atom, given.max_dest_rd_atomic,
                   given.max_rd_atomic);
  }
}

void modify(Qp& qp, const VAPI_qp_attr_t& attr, Mask mask) {
  static_assert(+VAPI_RESET == +IBV_QPS_RESET && +VAPI_ERR == +IBV_QPS_ERR);
  const std::lock_guard lock(qp.mutex);
  const VAPI_qp_state_t from = qp.pair.status().state;
  const VAPI_qp_state_t to = check_transition(qp.initial.ts_type, from, attr, mask);
  check_values(*qp.hca, attr, mask);

  const VAPI_hca_cap_t limits = capabilities(*qp.hca);
  const VAPI_qp_attr_t merged = merge(qp.attributes, attr, mask);
  ibv_qp_attr verbs = translate(merged, limits);
  const int changed = differences(verbs, translate(qp.attributes, limits));
  int verbs_mask = translate_mask(mask);
  // Linux lets little change in SQD, so what is merely repeated is left out.
  if (from == VAPI_SQD) verbs_mask &= changed | IBV_QP_STATE;
  if (to == VAPI_RTS) verbs_mask |= changed & IBV_QP_MIN_RNR_TIMER;
  if ((mask & QP_ATTR_TIMEOUT) != 0) note_leniency(merged, verbs);
  verbs.qp_state = static_cast<ibv_qp_state>(to);

  try {
    qp.pair.modify(verbs, verbs_mask);
  } catch (const verbs_backend::Failure& failure) {
    const bool is_exotic = from == VAPI_SQD || (mask & QP_ATTR_ALT_PATH) != 0;
    if (!is_exotic || (failure.error() != EINVAL && failure.error() != EOPNOTSUPP)) throw;
    base::log_error("this device cannot change a connected QP's path or give it an alternate one");
    throw Refusal{VAPI_ENOSYS_ATTR};
  }

  qp.attributes = to == VAPI_RESET ? VAPI_qp_attr_t{} : merged;
  qp.attributes_set = to == VAPI_RESET || to == VAPI_ERR ? 0 : qp.attributes_set | mask;
}

}  // namespace

extern "C" VAPI_ret_t VAPI_modify_qp(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle,
                                     VAPI_qp_attr_t* attr, VAPI_qp_attr_mask_t* mask,
                                     VAPI_qp_cap_t* capacity) {
  const MaskedAttributes traced{attr, mask};
  return control_call(__func__, {{"hca", hca}, {"qp", handle}, {"attr", in(&traced)}}, [&] {
    const auto qp = table<Qp>.find(hca, handle);
    require_pointers(attr, mask, capacity);
    *capacity = qp->initial.cap;
    modify(*qp, *attr, *mask);
  });
}

}  // namespace vapi
