// Queue pairs: creation, queries and destruction.
#include <vapi.h>

#include <algorithm>
#include <cerrno>
#include <span>

#include "base/log.h"
#include "vapi/objects.h"
#include "vapi/post.h"

namespace vapi {
namespace {

using verbs_backend::kMaxListEntries;
using verbs_backend::QueuePair;

// The original's requests came in a few sizes, and programs count on the room that this left:
// they post inline data without ever asking for it.
struct RequestSize {
  std::uint32_t entries;
  std::uint32_t inline_bytes;
};
constexpr RequestSize kConnectedSends[] = {{5, 76}, {13, 204}, {28, kMaxInlineData}};
constexpr RequestSize kDatagramSends[] = {{12, 188}, {28, 444}};
constexpr RequestSize kReceives[] = {{3, 0}, {7, 0}, {15, 0}, {28, 0}};

RequestSize round_up(std::span<const RequestSize> sizes, std::uint32_t entries) {
  const auto fitting = std::ranges::lower_bound(sizes, entries, {}, &RequestSize::entries);
  return fitting != sizes.end() ? *fitting : RequestSize{entries, sizes.back().inline_bytes};
}

std::uint32_t round_depth(std::uint32_t depth) { return depth == 1 ? 2 : depth; }

ibv_qp_cap choose_capacity(const VAPI_qp_init_attr_t& attr, bool has_srq) {
  const VAPI_qp_cap_t& wanted = attr.cap;
  const std::uint32_t receives = has_srq ? 0 : wanted.max_oust_wr_rq;
  const std::uint32_t receive_entries = has_srq ? 0 : wanted.max_sg_size_rq;
  require(has_srq || wanted.max_oust_wr_sq != 0 || receives != 0, VAPI_EINVAL_PARAM);
  require(std::max(wanted.max_oust_wr_sq, receives) <= kMaxQueueDepth, VAPI_E2BIG_WR_NUM);
  require(std::max(wanted.max_sg_size_sq, receive_entries) <= kMaxListEntries, VAPI_E2BIG_SG_NUM);

  const RequestSize send = attr.ts_type == VAPI_TS_UD
                               ? round_up(kDatagramSends, wanted.max_sg_size_sq)
                               : round_up(kConnectedSends, wanted.max_sg_size_sq);
  return {round_depth(wanted.max_oust_wr_sq), round_depth(receives), send.entries,
          round_up(kReceives, receive_entries).entries, send.inline_bytes};
}

ibv_qp_type transport(VAPI_ts_type_t type) {
  if (type == VAPI_TS_RC) return IBV_QPT_RC;
  if (type == VAPI_TS_UC) return IBV_QPT_UC;
  require(type == VAPI_TS_UD, VAPI_EINVAL_SERVICE_TYPE);
  return IBV_QPT_UD;
}

std::uint32_t count_plain_opcodes(VAPI_ts_type_t type) {
  if (type == VAPI_TS_UD) return 0;
  return type == VAPI_TS_UC ? VAPI_RDMA_READ : VAPI_ATOMIC_CMP_AND_SWP;
}

std::uint32_t unsignalled_bits(const VAPI_sig_type_t& type) {
  return raw(type) == VAPI_SIGNAL_ALL_WR ? 0 : UINT32_MAX;
}

VAPI_sig_type_t signalling(std::uint32_t unsignalled_bits) {
  return unsignalled_bits == 0 ? VAPI_SIGNAL_ALL_WR : VAPI_SIGNAL_REQ_WR;
}

void create_qp(VAPI_hca_hndl_t hca, const VAPI_qp_init_attr_t* attr, VAPI_srq_hndl_t srq,
               VAPI_qp_hndl_t* handle, VAPI_qp_prop_t* properties) {
  auto slot = table<Qp>.reserve(hca);
  require_pointers(attr, handle, properties);
  Qp::Parts parts{table<Pd>.use(hca, attr->pd_hndl), table<Cq>.use(hca, attr->sq_cq_hndl),
                  table<Cq>.use(hca, attr->rq_cq_hndl),
                  srq != VAPI_INVAL_SRQ_HNDL ? table<Srq>.use(hca, srq) : nullptr};
  const QueuePair::Options options{.type = transport(attr->ts_type),
                                   .pd = parts.pd->pd.get(),
                                   .send_cq = &parts.send_cq->queue,
                                   .receive_cq = &parts.receive_cq->queue,
                                   .shared_receives = parts.srq ? parts.srq->queue.get() : nullptr,
                                   .capacity = choose_capacity(*attr, parts.srq != nullptr),
                                   .tag = slot.handle()};
  std::shared_ptr<Qp> qp;
  try {
    qp = std::make_shared<Qp>(slot.hca(), std::move(parts), *attr, srq, options);
  } catch (const verbs_backend::Failure& failure) {
    const bool is_lacking = failure.error() == EOPNOTSUPP || failure.error() == EINVAL;
    if (options.type != IBV_QPT_UC || !is_lacking) throw;
    base::log_error("this device has no such UC queue pairs: use VAPI_TS_RC");
    throw Refusal{VAPI_EINVAL_SERVICE_TYPE};
  }

  const VAPI_qp_cap_t& granted = qp->initial.cap;
  if (granted.max_sg_size_sq < attr->cap.max_sg_size_sq) {
    base::log_info("a queue pair asked for lists of %u entries and got the device's %u",
                   attr->cap.max_sg_size_sq, granted.max_sg_size_sq);
  }
  *properties = {qp->pair.number(), granted};
  slot.locks().send = &options.send_cq->lock();
  slot.locks().receive = &options.receive_cq->lock();
  *handle = slot.publish(std::move(qp));
}

// `mask` is an output, whatever the program left in it.
void query_qp(Qp& qp, VAPI_qp_attr_t* attr, VAPI_qp_attr_mask_t* mask,
              VAPI_qp_init_attr_t* initial) {
  require_pointers(attr, mask, initial);
  const std::lock_guard lock(qp.mutex);
  const QueuePair::Status status = qp.pair.status();
  *attr = qp.attributes;
  attr->qp_state = status.state;
  attr->sq_draining = status.draining;
  attr->path_mig_state = static_cast<VAPI_mig_state_t>(status.migration);
  attr->qp_num = qp.pair.number();
  attr->cap = qp.initial.cap;
  *mask = qp.attributes_set | QP_ATTR_QP_STATE | QP_ATTR_QP_NUM | QP_ATTR_CAP;
  *initial = qp.initial;
}

// For slots that have never held a queue pair.
base::BiasedLock* placeholder_lock() {
  static auto* const lock = new base::BiasedLock;
  return lock;
}

}  // namespace

QpLocks::QpLocks() : send(placeholder_lock()), receive(placeholder_lock()) {}

void QpLocks::pass_through() const {
  for (base::BiasedLock* const lock : {&sends(), &receives()}) const Guard guard(*lock);
}

Qp::Qp(std::shared_ptr<Hca> owner, Parts used, const VAPI_qp_init_attr_t& requested,
       VAPI_srq_hndl_t srq, const QueuePair::Options& options)
    : ObjectOfKind(std::move(owner)),
      plain_opcodes(count_plain_opcodes(requested.ts_type)),
      unsignalled_send_bits(unsignalled_bits(requested.sq_sig_type)),
      unsignalled_receive_bits(unsignalled_bits(requested.rq_sig_type)),
      parts(std::move(used)),
      pair(hca->device, options),
      initial{
          requested.sq_cq_hndl,
          requested.rq_cq_hndl,
          {pair.capacity().max_send_wr, pair.capacity().max_recv_wr, pair.capacity().max_send_sge,
           pair.capacity().max_recv_sge, pair.capacity().max_inline_data},
          0,
          signalling(unsignalled_send_bits),
          signalling(unsignalled_receive_bits),
          requested.pd_hndl,
          requested.ts_type},
      srq_handle(srq) {}

extern "C" {

VAPI_ret_t VAPI_create_qp(VAPI_hca_hndl_t hca, VAPI_qp_init_attr_t* attr, VAPI_qp_hndl_t* qp,
                          VAPI_qp_prop_t* properties) {
  return control_call(
      __func__, {{"hca", hca}, {"attr", in(attr)}, {"qp", out(qp)}, {"prop", out(properties)}},
      [&] { create_qp(hca, attr, VAPI_INVAL_SRQ_HNDL, qp, properties); });
}

VAPI_ret_t VAPI_create_qp_ext(VAPI_hca_hndl_t hca, VAPI_qp_init_attr_t* attr,
                              VAPI_qp_init_attr_ext_t* extension, VAPI_qp_hndl_t* qp,
                              VAPI_qp_prop_t* properties) {
  const VAPI_srq_hndl_t srq = extension != nullptr ? extension->srq_hndl : VAPI_INVAL_SRQ_HNDL;
  return control_call(
      __func__,
      {{"hca", hca}, {"attr", in(attr)}, {"srq", srq}, {"qp", out(qp)}, {"prop", out(properties)}},
      [&] { create_qp(hca, attr, srq, qp, properties); });
}

VAPI_ret_t VAPI_query_qp(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t qp, VAPI_qp_attr_t* attr,
                         VAPI_qp_attr_mask_t* mask, VAPI_qp_init_attr_t* initial) {
  const MaskedAttributes traced{attr, mask};
  return control_call(__func__, {{"hca", hca}, {"qp", qp}, {"attr", out(&traced)}},
                      [&] { query_qp(*table<Qp>.find(hca, qp), attr, mask, initial); });
}

VAPI_ret_t VAPI_query_qp_ext(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle, VAPI_qp_attr_t* attr,
                             VAPI_qp_attr_mask_t* mask, VAPI_qp_init_attr_t* initial,
                             VAPI_qp_init_attr_ext_t* extension) {
  const MaskedAttributes traced{attr, mask};
  return control_call(__func__, {{"hca", hca}, {"qp", handle}, {"attr", out(&traced)}}, [&] {
    const auto qp = table<Qp>.find(hca, handle);
    query_qp(*qp, attr, mask, initial);
    if (extension != nullptr) extension->srq_hndl = qp->srq_handle;
  });
}

VAPI_ret_t VAPI_destroy_qp(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t qp) {
  return control_call(__func__, {{"hca", hca}, {"qp", qp}}, [&] { table<Qp>.remove(hca, qp); });
}

VAPI_ret_t EVAPI_set_priv_context4qp(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t qp, void* context) {
  return control_call(__func__, {{"hca", hca}, {"qp", qp}, {"context", in(&context)}},
                      [&] { table<Qp>.find(hca, qp)->private_context = context; });
}

VAPI_ret_t EVAPI_get_priv_context4qp(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle, void** context) {
  return control_call(__func__, {{"hca", hca}, {"qp", handle}, {"context", out(context)}}, [&] {
    const auto qp = table<Qp>.find(hca, handle);
    require_pointers(context);
    *context = qp->private_context;
  });
}

}  // extern "C"
}  // namespace vapi
