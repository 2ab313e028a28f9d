// Asynchronous events: which of the device's the original also had, and who is told of them.
#include <vapi.h>
#include <vapi_common.h>

#include <optional>

#include "base/log.h"
#include "vapi/objects.h"

namespace vapi {
namespace {

enum class Subject { kQp, kSrq, kCq, kPort, kHca };

struct Translation {
  ibv_event_type from;
  VAPI_event_record_type_t to;
  Subject subject;
  VAPI_event_syndrome_t syndrome = VAPI_EV_SYNDROME_NONE;
};

constexpr Translation kTranslations[] = {
    {IBV_EVENT_PATH_MIG, VAPI_QP_PATH_MIGRATED, Subject::kQp},
    {IBV_EVENT_COMM_EST, VAPI_QP_COMM_ESTABLISHED, Subject::kQp},
    {IBV_EVENT_SQ_DRAINED, VAPI_SEND_QUEUE_DRAINED, Subject::kQp},
    {IBV_EVENT_QP_LAST_WQE_REACHED, VAPI_RECEIVE_QUEUE_DRAINED, Subject::kQp},
    {IBV_EVENT_QP_REQ_ERR, VAPI_LOCAL_WQ_INV_REQUEST_ERROR, Subject::kQp},
    {IBV_EVENT_QP_ACCESS_ERR, VAPI_LOCAL_WQ_ACCESS_VIOL_ERROR, Subject::kQp},
    {IBV_EVENT_QP_FATAL, VAPI_LOCAL_WQ_CATASTROPHIC_ERROR, Subject::kQp},
    {IBV_EVENT_PATH_MIG_ERR, VAPI_PATH_MIG_REQ_ERROR, Subject::kQp},
    {IBV_EVENT_SRQ_LIMIT_REACHED, VAPI_SRQ_LIMIT_REACHED, Subject::kSrq},
    {IBV_EVENT_SRQ_ERR, VAPI_SRQ_CATASTROPHIC_ERROR, Subject::kSrq},
    {IBV_EVENT_CQ_ERR, VAPI_CQ_ERROR, Subject::kCq, VAPI_CQ_ERR_OVERRUN},
    {IBV_EVENT_PORT_ERR, VAPI_PORT_ERROR, Subject::kPort},
    {IBV_EVENT_PORT_ACTIVE, VAPI_PORT_ACTIVE, Subject::kPort},
    {IBV_EVENT_DEVICE_FATAL, VAPI_LOCAL_CATASTROPHIC_ERROR, Subject::kHca, VAPI_CATAS_ERR_GENERAL},
};

// Resetting or destroying a queue pair drains its shared receives, which is no news to the program.
bool is_wanted(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle, VAPI_event_record_type_t type) {
  return VAPI_OK == with_locked<Qp>(hca, handle, kSendLock, [&](Qp& qp) {
           if (type != VAPI_RECEIVE_QUEUE_DRAINED) return VAPI_OK;
           qp.pair.notice_error();
           return qp.pair.has_failed() ? VAPI_OK : VAPI_EGEN;
         });
}

std::optional<VAPI_event_record_t> translate(VAPI_hca_hndl_t hca,
                                             const verbs_backend::AsyncEvent& event) {
  const auto* const known = std::ranges::find(kTranslations, event.type, &Translation::from);
  if (known == std::end(kTranslations)) return std::nullopt;
  VAPI_event_record_t record{known->to, known->syndrome, {}};
  switch (known->subject) {
    case Subject::kQp:
      if (!is_wanted(hca, event.tag, known->to)) return std::nullopt;
      record.modifier.qp_hndl = event.tag;
      break;
    case Subject::kSrq:
      record.modifier.srq_hndl = event.tag;
      break;
    case Subject::kCq:
      record.modifier.cq_hndl = event.tag;
      break;
    case Subject::kPort:
      record.modifier.port_num = kPort;
      break;
    case Subject::kHca:
      break;
  }
  return record;
}

// A handler may set and clear handlers, so the next one is looked up afresh each time.
void announce(Hca& hca, const verbs_backend::AsyncEvent& event) {
  const std::optional<VAPI_event_record_t> record = translate(hca.handle, event);
  if (!record) return;
  base::log_trace("asynchronous handlers(hca=%u, %s, handle=%#lx)", hca.handle,
                  VAPI_event_record_sym(record->type), event.tag);
  for (EVAPI_async_handler_hndl_t last = 0;;) {
    Hca::AsyncHandler handler{};
    {
      const std::lock_guard lock(hca.handlers_mutex);
      const auto next = hca.handlers.upper_bound(last);
      if (next == hca.handlers.end()) return;
      std::tie(last, handler) = *next;
    }
    VAPI_event_record_t copy = *record;
    handler.function(hca.handle, &copy, handler.private_data);
  }
}

}  // namespace

extern "C" {

VAPI_ret_t EVAPI_set_async_event_handler(VAPI_hca_hndl_t handle, VAPI_async_event_handler_t handler,
                                         void* private_data,
                                         EVAPI_async_handler_hndl_t* handler_handle) {
  return control_call(__func__, {{"hca", handle}, {"handler", out(handler_handle)}}, [&] {
    const auto hca = find_hca(handle);
    require(handler != nullptr && handler_handle != nullptr, VAPI_EINVAL_PARAM);
    const std::lock_guard lock(hca->handlers_mutex);
    hca->device.async_events().start(
        [&owner = *hca](const auto& event) { announce(owner, event); });
    hca->handlers.emplace(++hca->last_handler, Hca::AsyncHandler{handler, private_data});
    *handler_handle = hca->last_handler;
  });
}

VAPI_ret_t EVAPI_clear_async_event_handler(VAPI_hca_hndl_t handle,
                                           EVAPI_async_handler_hndl_t handler) {
  return control_call(__func__, {{"hca", handle}, {"handler", handler}}, [&] {
    const auto hca = find_hca(handle);
    const std::lock_guard lock(hca->handlers_mutex);
    require(hca->handlers.erase(handler) == 1, VAPI_EINVAL_PARAM);
  });
}

}  // extern "C"
}  // namespace vapi
