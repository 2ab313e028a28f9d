// Asynchronous events, the device's and the software queues' own, passed on by one thread.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <optional>

#include "verbs_backend/doorbell.h"
#include "verbs_backend/port/verbs_api.h"

namespace verbs_backend {

struct AsyncEvent {
  ibv_event_type type;
  std::uint64_t tag;  // Of the queue that it concerns, if any.
};

class AsyncEvents {
 public:
  using Sink = std::function<void(const AsyncEvent&)>;

  // Events of the device's other ports are dropped.
  AsyncEvents(const VerbsApi& api, ibv_context* context, int port);

  // From now on, events go to `sink`, with no lock held. Only the first call has any effect.
  void start(Sink sink);
  ServiceThread& thread() { return thread_; }

  // Any lock may be held.
  void raise(const AsyncEvent& event);

 private:
  void step();
  bool read_from_device(std::optional<AsyncEvent>& event);

  const VerbsApi& api_;
  ibv_context* const context_;
  const int port_;
  std::mutex start_mutex_;
  Sink sink_;
  std::mutex raised_mutex_;
  std::list<AsyncEvent> raised_;
  ServiceThread thread_;
};

}  // namespace verbs_backend
