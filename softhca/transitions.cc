#include "softhca/transitions.h"

#include "softhca/port.h"

namespace softhca {
namespace {

constexpr int kPlace = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr int kRights = IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY;
constexpr int kRetries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
constexpr int kPath = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
constexpr int kAsTarget = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr int kAsInitiator = IBV_QP_MAX_QP_RD_ATOMIC | kRetries;
constexpr int kWhileSending = IBV_QP_CUR_STATE | kRights | IBV_QP_MIN_RNR_TIMER;

// For all transports at once. There are no alternate paths.
struct Transition {
  ibv_qp_state from;
  ibv_qp_state to;
  int required;
  int optional;
};
constexpr Transition kTransitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, kPlace | kRights, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, kPlace | kRights},
    {IBV_QPS_INIT, IBV_QPS_RTR, kPath | kAsTarget, IBV_QP_PKEY_INDEX | kRights},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN | kAsInitiator, kWhileSending},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, kWhileSending},
    {IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    {IBV_QPS_SQD, IBV_QPS_SQD, 0, kPlace | kRights | IBV_QP_AV | kAsTarget | kAsInitiator},
    {IBV_QPS_SQD, IBV_QPS_RTS, 0, kWhileSending},
    {IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | kRights},
};

int foreign_to(ibv_qp_type type) {
  if (type == IBV_QPT_RC) return IBV_QP_QKEY;
  return kAsTarget | kAsInitiator |
         (type == IBV_QPT_UC ? IBV_QP_QKEY : kPath | IBV_QP_ACCESS_FLAGS);
}

Transition find_transition(ibv_qp_state from, ibv_qp_state to) {
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) return {from, to, 0, 0};
  for (const Transition& transition : kTransitions) {
    if (transition.from == from && transition.to == to) return transition;
  }
  throw Failure{EINVAL};
}

}  // namespace

void check_transition(const Context& context, ibv_qp_type type, ibv_qp_state from,
                      const ibv_qp_attr& attr, int mask) {
  const Model& model = context.model();
  const auto has = [mask](int bit) { return (mask & bit) != 0; };
  const Transition transition = find_transition(from, has(IBV_QP_STATE) ? attr.qp_state : from);
  const int required = transition.required & ~foreign_to(type);
  const int allowed = IBV_QP_STATE | required | (transition.optional & ~foreign_to(type));
  require((mask & required) == required && (mask & ~allowed) == 0);
  require(transition.to != IBV_QPS_SQD || model.has_sqd, EOPNOTSUPP);

  require(!has(IBV_QP_PORT) || attr.port_num == kPort);
  require(!has(IBV_QP_PKEY_INDEX) || attr.pkey_index == 0);
  require(!has(IBV_QP_PATH_MTU) || (attr.path_mtu >= IBV_MTU_256 && attr.path_mtu <= model.mtu));
  require(!has(IBV_QP_TIMEOUT) || attr.timeout < 32);
  require(!has(IBV_QP_MIN_RNR_TIMER) || attr.min_rnr_timer < 32);
  require(!has(IBV_QP_RETRY_CNT) || attr.retry_cnt < 8);
  require(!has(IBV_QP_RNR_RETRY) || attr.rnr_retry < 8);
  require(!has(IBV_QP_MAX_DEST_RD_ATOMIC) || attr.max_dest_rd_atomic <= model.max_reads_as_target);
  require(!has(IBV_QP_MAX_QP_RD_ATOMIC) || attr.max_rd_atomic <= model.max_reads_as_initiator);
  require(!has(IBV_QP_QKEY) || attr.qkey >> 31 == 0 || !model.refuses_privileged_qkey, EPERM);
  if (has(IBV_QP_AV)) check_address(context, attr.ah_attr);
}

void copy_attributes(const ibv_qp_attr& from, int mask, ibv_qp_attr& to) {
  const auto copy = [&](int bit, auto field) {
    if ((mask & bit) != 0) to.*field = from.*field;
  };
  copy(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  copy(IBV_QP_PORT, &ibv_qp_attr::port_num);
  copy(IBV_QP_QKEY, &ibv_qp_attr::qkey);
  copy(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  copy(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  copy(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  copy(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  copy(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
  copy(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  copy(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
  copy(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
  copy(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  copy(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  copy(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
  for (uint32_t* const field : {&to.rq_psn, &to.sq_psn, &to.dest_qp_num}) *field &= 0xFFFFFF;
}

}  // namespace softhca
