#include "verbs_backend/async_events.h"

#include "base/log.h"
#include "verbs_backend/completion_events.h"
#include "verbs_backend/failure.h"

namespace verbs_backend {
namespace {

std::optional<AsyncEvent> identify(const ibv_async_event& event, int port) {
  const auto with_tag = [&](const void* context) {
    return AsyncEvent{event.event_type, reinterpret_cast<std::uintptr_t>(context)};
  };
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
      return AsyncEvent{event.event_type,
                        static_cast<CompletionSource*>(event.element.cq->cq_context)->tag()};
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:

    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return with_tag(event.element.qp->qp_context);
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return with_tag(event.element.srq->srq_context);
    case IBV_EVENT_SQ_DRAINED:  // The program's drains are done in software.
      return std::nullopt;
    case IBV_EVENT_DEVICE_FATAL:
      return with_tag(nullptr);
    default:
      if (event.element.port_num != port) return std::nullopt;
      return with_tag(nullptr);
  }
}

}  // namespace

AsyncEvents::AsyncEvents(const VerbsApi& api, ibv_context* context, int port)
    : api_(api),
      context_(context),
      port_(port),
      thread_("vapi-async", api.idle_poll, [this] { step(); }) {}

void AsyncEvents::start(Sink sink) {
  const std::lock_guard lock(start_mutex_);
  if (thread_.is_started()) return;
  make_nonblocking(context_->async_fd);
  // What happened while nobody was listening is no news.
  for (std::optional<AsyncEvent> old; read_from_device(old);) {
  }
  sink_ = std::move(sink);
  thread_.start();
}

void AsyncEvents::raise(const AsyncEvent& event) {
  if (!thread_.is_started()) return;
  try {
    const std::lock_guard lock(raised_mutex_);
    raised_.push_back(event);
  } catch (const std::bad_alloc&) {
    base::log_error("an asynchronous event was lost for lack of memory");
  }
  thread_.wake();
}

// The event is acknowledged before anyone hears of it, so a handler can destroy its subject.
bool AsyncEvents::read_from_device(std::optional<AsyncEvent>& event) {
  ibv_async_event raw{};
  if (api_.get_async_event(context_, &raw) != 0) return false;
  event = identify(raw, port_);
  api_.ack_async_event(&raw);
  return true;
}

void AsyncEvents::step() {
  std::list<AsyncEvent> raised;
  if (const std::lock_guard lock(raised_mutex_); !raised_.empty()) raised.swap(raised_);
  for (const AsyncEvent& event : raised) sink_(event);

  std::optional<AsyncEvent> event;
  if (thread_.sleep(context_->async_fd) && read_from_device(event) && event) sink_(*event);
}

}  // namespace verbs_backend
