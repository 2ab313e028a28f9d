// Makes batches of the data path's calls, and has callgrind write out its counts after each.
// A batch's label is the number of calls and their name.
#include <valgrind/callgrind.h>

#include <string>

#include "tests/support/hca.h"

namespace {

// Few enough for the device's own queues.
constexpr int kCalls = 64;

template <typename Call>
void batch(bool counted, const char* name, VAPI_ret_t expected, Call call) {
  const std::string label = std::to_string(kCalls) + " " + name;
  CALLGRIND_ZERO_STATS;
  for (int i = 0; i < kCalls; ++i) tests::require(call() == expected, name);
  if (counted) CALLGRIND_DUMP_STATS_AT(label.c_str());
}

}  // namespace

int main() {
  tests::Hca adapter;
  const auto pair = adapter.connected_pair({.send_depth = kCalls, .receive_depth = kCalls});
  const tests::Qp& sender = pair.first;
  const tests::Qp& receiver = pair.second;
  tests::Send message{.entries = adapter.buffer(8).all()};
  tests::Receive room{.entries = adapter.buffer(8).all()};
  VAPI_sr_desc_t send = message.descriptor();
  VAPI_rr_desc_t receive = room.descriptor();
  const auto poll = [&](const tests::Cq& cq) {
    return [&] {
      VAPI_wc_desc_t completion;
      return VAPI_poll_cq(cq.hca, cq.handle, &completion);
    };
  };

  // The first passes fill the pools of records and earn the locks' bias.
  for (int pass = 0; pass < 80; ++pass) {
    const bool counted = pass >= 64;
    batch(counted, "post_rr", VAPI_OK,
          [&] { return VAPI_post_rr(adapter.hca, receiver.handle, &receive); });
    batch(counted, "post_sr", VAPI_OK,
          [&] { return VAPI_post_sr(adapter.hca, sender.handle, &send); });
    batch(counted, "poll_receive", VAPI_OK, poll(receiver.receive_cq));
    batch(counted, "poll_send", VAPI_OK, poll(sender.send_cq));
    batch(counted, "poll_empty", VAPI_CQ_EMPTY, poll(receiver.receive_cq));
  }
}
