// Shared receive queues: their life cycle and their limit.
#include <vapi.h>

#include <algorithm>

#include "base/log.h"
#include "vapi/objects.h"

namespace vapi {

extern "C" {

VAPI_ret_t VAPI_create_srq(VAPI_hca_hndl_t hca, VAPI_srq_attr_t* wanted, VAPI_srq_hndl_t* handle,
                           VAPI_srq_attr_t* granted) {
  return control_call(__func__, {{"hca", hca}, {"attr", in(wanted)}, {"srq", out(handle)}}, [&] {
    auto slot = table<Srq>.reserve(hca);
    require_pointers(wanted, handle, granted);
    auto srq = std::make_shared<Srq>(slot.hca());
    srq->pd = table<Pd>.use(hca, wanted->pd_hndl);

    const VAPI_hca_cap_t limits = capabilities(*slot.hca());
    if (limits.max_num_srq == 0) throw verbs_backend::Failure(EOPNOTSUPP, "ibv_create_srq");
    require(wanted->max_outs_wr != 0, VAPI_EINVAL_PARAM);
    require(wanted->max_outs_wr <= limits.max_wqe_per_srq, VAPI_E2BIG_WR_NUM);
    require(wanted->max_sentries <= limits.max_srq_sentries, VAPI_E2BIG_SG_NUM);

    srq->attributes = {wanted->pd_hndl, wanted->max_outs_wr, std::max(wanted->max_sentries, 1U), 0};
    srq->queue = verbs_backend::SharedReceiveQueue::create(
        slot.hca()->device, srq->pd->pd.get(), slot.locks().lock, srq->attributes.max_outs_wr,
        srq->attributes.max_sentries, slot.handle());
    *granted = srq->attributes;
    *handle = slot.publish(std::move(srq));
  });
}

VAPI_ret_t VAPI_query_srq(VAPI_hca_hndl_t hca, VAPI_srq_hndl_t handle, VAPI_srq_attr_t* attr) {
  return control_call(__func__, {{"hca", hca}, {"srq", handle}, {"attr", out(attr)}}, [&] {
    const auto srq = table<Srq>.find(hca, handle);
    require_pointers(attr);
    *attr = srq->attributes;
    attr->srq_limit = srq->queue->limit();
  });
}

VAPI_ret_t VAPI_modify_srq(VAPI_hca_hndl_t hca, VAPI_srq_hndl_t handle, VAPI_srq_attr_t* attr,
                           VAPI_srq_attr_mask_t mask, u_int32_t* depth) {
  const bool sets_limit = attr != nullptr && (mask & VAPI_SRQ_ATTR_LIMIT) != 0;
  const Pointee limit = in(sets_limit ? &attr->srq_limit : nullptr);
  return control_call(
      __func__, {{"hca", hca}, {"srq", handle}, {"mask", mask}, {"srq_limit", limit}}, [&] {
        const auto srq = table<Srq>.find(hca, handle);
        require_pointers(attr);
        require((mask & ~(VAPI_SRQ_ATTR_LIMIT | VAPI_SRQ_ATTR_MAX_OUTS_WR)) == 0,
                VAPI_EINVAL_PARAM);
        if ((mask & VAPI_SRQ_ATTR_MAX_OUTS_WR) != 0) {
          base::log_error("an SRQ cannot be resized: create it as deep as it will need to be");
          throw Refusal{VAPI_ENOSYS};
        }
        if (sets_limit) {
          require(attr->srq_limit <= srq->attributes.max_outs_wr, VAPI_EINVAL_PARAM);
          srq->queue->set_limit(attr->srq_limit);
        }
        if (depth != nullptr) *depth = srq->attributes.max_outs_wr;
      });
}

VAPI_ret_t VAPI_destroy_srq(VAPI_hca_hndl_t hca, VAPI_srq_hndl_t srq) {
  return control_call(__func__, {{"hca", hca}, {"srq", srq}}, [&] { table<Srq>.remove(hca, srq); });
}

}  // extern "C"
}  // namespace vapi
