// Completion queues: their life cycle, arming and handlers.
#include <vapi.h>

#include <algorithm>
#include <bit>

#include "base/log.h"
#include "vapi/objects.h"

namespace vapi {
namespace {

using verbs_backend::CompletionHandler;
using verbs_backend::CompletionWaiter;

constexpr VAPI_cqe_num_t kMaxNotificationCount = 32767;

// The original rounded up to a power of two, and kept 256 entries for itself.
std::uint32_t granted_size(VAPI_cqe_num_t wanted) {
  require(wanted <= kMaxCqEntries, VAPI_E2BIG_CQ_NUM);
  constexpr std::uint32_t kSpare = 256;
  return std::max(wanted + kSpare, std::bit_ceil(wanted + 1)) - kSpare;
}

Cq::Listening make_listening(Use<Cq> cq, VAPI_cq_hndl_t handle,
                             VAPI_completion_event_handler_t handler, void* private_data) {
  auto& events = cq->hca->device.completion_events();
  if (handler == EVAPI_POLL_CQ_UNBLOCK_HANDLER) {
    const auto waiter = std::make_shared<CompletionWaiter>(events);
    return {std::move(cq), waiter, waiter};
  }
  auto listener = std::make_shared<CompletionHandler>(events, [=, hca = cq->hca->handle] {
    if (base::may_trace()) base::log_trace("completion handler(hca=%u, cq=%#lx)", hca, handle);
    handler(hca, handle, private_data);
  });
  return {std::move(cq), std::move(listener), nullptr};
}

VAPI_ret_t armed(bool accepted) { return accepted ? VAPI_OK : VAPI_EFATAL; }

}  // namespace

extern "C" {

VAPI_ret_t VAPI_create_cq(VAPI_hca_hndl_t hca, VAPI_cqe_num_t entries, VAPI_cq_hndl_t* handle,
                          VAPI_cqe_num_t* granted) {
  return control_call(
      __func__,
      {{"hca", hca}, {"entries", entries}, {"cq", out(handle)}, {"granted", out(granted)}}, [&] {
        auto slot = table<Cq>.reserve(hca);
        require_pointers(handle, granted);
        const std::uint32_t size = granted_size(entries);
        *handle =
            slot.publish(std::make_shared<Cq>(slot.hca(), slot.locks().lock, size, slot.handle()));
        *granted = size;
      });
}

VAPI_ret_t VAPI_query_cq(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle, VAPI_cqe_num_t* entries) {
  return control_call(__func__, {{"hca", hca}, {"cq", handle}, {"entries", out(entries)}}, [&] {
    const auto cq = table<Cq>.find(hca, handle);
    require_pointers(entries);
    *entries = cq->size;
  });
}

VAPI_ret_t VAPI_resize_cq(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle, VAPI_cqe_num_t entries,
                          VAPI_cqe_num_t* granted) {
  return control_call(
      __func__, {{"hca", hca}, {"cq", handle}, {"entries", entries}, {"granted", out(granted)}},
      [&] {
        const auto cq = table<Cq>.find(hca, handle);
        require_pointers(granted);
        const std::uint32_t size = granted_size(entries);
        const Guard guard(cq->queue.lock());
        cq->queue.collect();
        require(cq->queue.ready_count() <= entries, VAPI_E2BIG_CQ_NUM);
        *granted = cq->size = size;
      });
}

VAPI_ret_t VAPI_destroy_cq(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t cq) {
  return control_call(__func__, {{"hca", hca}, {"cq", cq}}, [&] { table<Cq>.remove(hca, cq); });
}

VAPI_ret_t VAPI_req_comp_notif(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle,
                               VAPI_cq_notif_type_t notif_type) {
  const std::uint32_t type = raw(notif_type);
  const VAPI_ret_t result = with_locked<Cq>(hca, handle, kOwnLock, [&](Cq& cq) -> VAPI_ret_t {
    if (type == VAPI_NEXT_COMP) return armed(cq.queue.arm_for_next());
    if (type == VAPI_SOLIC_COMP) return armed(cq.queue.arm_for_solicited());
    return VAPI_EINVAL_PARAM;
  });
  if (!base::may_trace()) return result;
  return trace(__func__, {{"hca", hca}, {"cq", handle}, {"type", type}}, result);
}

VAPI_ret_t EVAPI_req_ncomp_notif(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle, VAPI_cqe_num_t count) {
  const VAPI_ret_t result = with_locked<Cq>(hca, handle, kOwnLock, [&](Cq& cq) -> VAPI_ret_t {
    if (count == 0 || count > std::min(cq.size.load(), kMaxNotificationCount)) {
      return VAPI_E2BIG_CQ_NUM;
    }
    return armed(cq.queue.arm_for_count(count));
  });
  if (!base::may_trace()) return result;
  return trace(__func__, {{"hca", hca}, {"cq", handle}, {"count", count}}, result);
}

VAPI_ret_t EVAPI_set_comp_eventh(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle,
                                 VAPI_completion_event_handler_t handler, void* private_data,
                                 EVAPI_compl_handler_hndl_t* handler_handle) {
  return control_call(__func__, {{"hca", hca}, {"cq", handle}}, [&] {
    Use<Cq> use = table<Cq>.use(hca, handle);
    require(handler != nullptr && handler_handle != nullptr, VAPI_EINVAL_PARAM);
    Cq& cq = *use;
    Cq::Listening listening = make_listening(std::move(use), handle, handler, private_data);

    const Guard guard(cq.queue.lock());
    require(!cq.listening.listener, VAPI_EBUSY);
    *handler_handle = handle;
    cq.listening = std::move(listening);
    cq.queue.set_listener(cq.listening.listener.get());
  });
}

VAPI_ret_t EVAPI_clear_comp_eventh(VAPI_hca_hndl_t hca, EVAPI_compl_handler_hndl_t handle) {
  return control_call(__func__, {{"hca", hca}, {"cq", handle}}, [&] {
    const auto cq = table<Cq>.find(hca, handle);
    Cq::Listening ended;
    {
      const Guard guard(cq->queue.lock());
      std::swap(ended, cq->listening);
      cq->queue.set_listener(nullptr);
    }
    require(ended.listener != nullptr, VAPI_EINVAL_PARAM);
    ended.listener->close();
  });
}

VAPI_ret_t EVAPI_set_priv_context4cq(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t cq, void* context) {
  return control_call(__func__, {{"hca", hca}, {"cq", cq}, {"context", in(&context)}},
                      [&] { table<Cq>.find(hca, cq)->private_context = context; });
}

VAPI_ret_t EVAPI_get_priv_context4cq(VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle, void** context) {
  return control_call(__func__, {{"hca", hca}, {"cq", handle}, {"context", out(context)}}, [&] {
    const auto cq = table<Cq>.find(hca, handle);
    require_pointers(context);
    *context = cq->private_context;
  });
}

}  // extern "C"
}  // namespace vapi
