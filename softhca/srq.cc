#include "softhca/srq.h"

#include "softhca/operations.h"
#include "softhca/softhca.h"

namespace softhca {

Srq::Srq(Pd& pd, void* user_context, ibv_srq_attr& attr)
    : ibv_srq{},
      Resource(pd.owner(), kSrq),
      pd_(pd),
      receives_(pd, attr.max_wr, attr.max_sge, true) {
  require(model().has_srq, EOPNOTSUPP);
  require(attr.max_wr != 0);
  context = pd.context;
  srq_context = user_context;
  this->pd = &pd;
  const std::lock_guard lock(node().mutex());
  node().srqs().insert(this);
  attr.max_wr = receives_.depth();
  attr.max_sge = receives_.max_sge();
}

Srq::~Srq() {
  const std::lock_guard lock(node().mutex());
  node().srqs().erase(this);
}

void Srq::report_limit() {
  if (!receives_.ring().limit_reached.exchange(false)) return;
  owner().raise(*this, {.element = {.srq = this}, .event_type = IBV_EVENT_SRQ_LIMIT_REACHED});
}

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) {
  return as_verb([&]() -> ibv_srq* { return new Srq(Pd::of(pd), attr->srq_context, attr->attr); });
}

ibv_srq* operations::create_srq_ex(ibv_context* /*context*/, ibv_srq_init_attr_ex* attr) {
  return as_verb([&]() -> ibv_srq* {
    const bool has_type = (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) != 0;
    require(!has_type || attr->srq_type == IBV_SRQT_BASIC, EOPNOTSUPP);
    require((attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) != 0);
    return new Srq(Pd::of(attr->pd), attr->srq_context, attr->attr);
  });
}

int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
  return as_verb([&] {
    Context::usable(srq->context);
    ReceiveQueue& receives = Srq::of(srq).receives();
    require((mask & ~IBV_SRQ_LIMIT) == 0);
    if (mask == 0) return;
    require(attr->srq_limit <= receives.depth());
    receives.ring().limit = attr->srq_limit;
  });
}

int query_srq(ibv_srq* srq, ibv_srq_attr* attr) {
  return as_verb([&] {
    Context::usable(srq->context);
    const ReceiveQueue& receives = Srq::of(srq).receives();
    *attr = {receives.depth(), receives.max_sge(), receives.ring().limit};
  });
}

int destroy_srq(ibv_srq* srq) { return Srq::of(srq).destroy(); }

int operations::post_srq_recv(ibv_srq* srq, ibv_recv_wr* request, ibv_recv_wr** bad_request) {
  return Srq::of(srq).receives().post(request, bad_request);
}

}  // namespace softhca
