// Handlers for tests. Their state lives as long as the Hca, since a cleared handler may still run.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <source_location>
#include <vector>

#include "tests/support/hca.h"

namespace tests {

// Sets `body` as the CQ's handler, and returns the number of its calls that have finished.
const std::atomic<int>& on_completion(
    Hca& owner, const Cq& cq, std::function<void()> body = [] {});

// Every asynchronous event since it was made.
class EventLog {
 public:
  static EventLog& start(Hca& owner);

  std::vector<VAPI_event_record_t> events() const;
  // Waits for the first event of this type.
  VAPI_event_record_t await(VAPI_event_record_type_t type,
                            std::source_location at = std::source_location::current()) const;
  int count(VAPI_event_record_type_t type) const;

  EVAPI_async_handler_hndl_t handle = 0;

 private:
  mutable std::mutex mutex_;
  std::vector<VAPI_event_record_t> events_;
};

}  // namespace tests
