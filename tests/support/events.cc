#include "tests/support/events.h"

#include <algorithm>

namespace tests {

const std::atomic<int>& on_completion(Hca& owner, const Cq& cq, std::function<void()> body) {
  struct Handler {
    Cq cq{};
    std::function<void()> body;
    std::atomic<int> calls = 0;
  };
  auto& handler = owner.keep<Handler>();
  handler.cq = cq;
  handler.body = std::move(body);
  const auto call = [](VAPI_hca_hndl_t hca, VAPI_cq_hndl_t handle, void* data) {
    auto& called = *static_cast<Handler*>(data);
    EXPECT_EQ(hca, called.cq.hca);
    EXPECT_EQ(handle, called.cq.handle);
    called.body();
    ++called.calls;
  };
  owner.set_handler(cq, call, &handler);
  return handler.calls;
}

EventLog& EventLog::start(Hca& owner) {
  auto& log = owner.keep<EventLog>();
  const auto record = [](VAPI_hca_hndl_t, VAPI_event_record_t* event, void* data) {
    auto& self = *static_cast<EventLog*>(data);
    const std::lock_guard lock(self.mutex_);
    self.events_.push_back(*event);
  };
  must(EVAPI_set_async_event_handler(owner.hca, record, &log, &log.handle));
  owner.on_teardown([&] { EVAPI_clear_async_event_handler(owner.hca, log.handle); });
  return log;
}

std::vector<VAPI_event_record_t> EventLog::events() const {
  const std::lock_guard lock(mutex_);
  return events_;
}

int EventLog::count(VAPI_event_record_type_t type) const {
  return std::ranges::count(events(), type, &VAPI_event_record_t::type);
}

VAPI_event_record_t EventLog::await(VAPI_event_record_type_t type, std::source_location at) const {
  require(eventually([&] { return count(type) > 0; }), "the event did not come", at);
  const auto seen = events();
  return *std::ranges::find(seen, type, &VAPI_event_record_t::type);
}

}  // namespace tests
