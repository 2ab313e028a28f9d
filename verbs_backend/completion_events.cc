#include "verbs_backend/completion_events.h"

#include "base/thread.h"
#include "verbs_backend/failure.h"

namespace verbs_backend {
namespace {

int interruptible_poll(pollfd* fds, nfds_t count, const timespec* timeout) {
  return ppoll(fds, count, timeout, nullptr);
}

}  // namespace

CompletionEvents::CompletionEvents(const VerbsApi& api, ibv_context* context)
    : api_(api),
      channel_(api.create_comp_channel(context), {api.destroy_comp_channel}),
      thread_("vapi-handlers", api.idle_poll, [this] { step(); }) {
  if (!channel_) throw Failure::from_errno("ibv_create_comp_channel");
  make_nonblocking(channel_->fd);
}

void CompletionEvents::dispatch() {
  const base::CancellationDeferred deferred;
  const auto alone = pause();
  ibv_cq* cq = nullptr;
  void* source = nullptr;
  if (api_.get_cq_event(channel_.get(), &cq, &source) != 0) return;
  api_.ack_cq_events(cq, 1);
  static_cast<CompletionSource*>(source)->on_event();
}

void CompletionEvents::step() {
  std::shared_ptr<CompletionHandler> handler;
  if (const std::lock_guard lock(due_mutex_); !due_.empty()) {
    handler = due_.pop().shared_from_this();
    if (--handler->calls_due_ > 0) due_.push(*handler);
  }
  if (handler) {
    handler->call_();
    // A handler that keeps itself due must not starve those whose events are still unread.
    if (const std::lock_guard lock(due_mutex_); due_.empty()) return;
    dispatch();
  } else if (thread_.sleep(channel_->fd)) {
    dispatch();
  }
}

CompletionHandler::CompletionHandler(CompletionEvents& events, std::function<void()> call)
    : events_(events), call_(std::move(call)) {
  events.thread_.start();
}

void CompletionHandler::notify() {
  if (const std::lock_guard lock(events_.due_mutex_); calls_due_++ == 0) events_.due_.push(*this);
  events_.thread_.wake();
}

void CompletionHandler::close() {
  const std::lock_guard lock(events_.due_mutex_);
  events_.due_.extract([this](const CompletionHandler& due) { return &due == this; });
}

void CompletionWaiter::close() {
  closed_ = true;
  notify();
}

void CompletionWaiter::interrupt() {
  interrupted_ = true;
  notify();
}

Doorbell::Woken CompletionWaiter::sleep(Timeout timeout) {
  const auto woken = doorbell_.wait(interruptible_poll, events_.channel()->fd, timeout);
  if (woken == Doorbell::Woken::kByDescriptor) events_.dispatch();
  doorbell_.reset();
  return woken;
}

}  // namespace verbs_backend
