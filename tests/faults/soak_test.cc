// A server that stays up while clients come, talk and are killed. What it holds must stay flat.
#include <chrono>
#include <iostream>

#include "tests/faults/conversation.h"
#include "tests/faults/process.h"
#include "tests/support/events.h"

namespace tests {
namespace {

using Clock = std::chrono::steady_clock;

// Makes, uses and destroys one of each kind of object.
void work_alone() {
  Hca side;
  const auto [a, b] = side.connected_pair({.transport = VAPI_TS_UD});
  const std::atomic<int>& calls = on_completion(side, b.receive_cq);
  must(VAPI_req_comp_notif(side.hca, b.receive_cq.handle, VAPI_NEXT_COMP));
  must(b.receive({.entries = side.buffer(VAPI_GRH_LEN).all()}));
  must(a.send({.to = side.destination(b.address)}));
  ASSERT_TRUE(eventually([&] { return calls == 1; }));
  side.create_qp({.srq = side.create_srq(16)});
}

// The client is killed with its connection open and a send waiting for it.
void serve_one_client(const Qp& lasting, const Qp& lasting_peer) {
  Peer client([](const Channel& parent) {
    Hca side;
    converse(side, parent);
    connect_over(side, parent);
    pause();
  });
  Hca side;
  converse(side, client);
  const Qp qp = connect_over(side, client);
  must(qp.send());
  client.kill();
  qp.send_cq.expect(0, VAPI_RETRY_EXC_ERR);
  for (int i = 0; i < 100; ++i) deliver(lasting, lasting_peer);
  work_alone();
}

TEST(Soak, MemoryDescriptorsAndMappingsStayFlat) {
  const std::chrono::milliseconds duration(repetitions(2000, 600'000));
  constexpr int kSamples = 10;
  Hca server;
  EventLog::start(server);
  const auto [lasting, lasting_peer] = server.connected_pair();
  // Freed handles, keys and numbers rest before they are used again, so the tables grow at first.
  for (int i = 0; i < 1300; ++i) work_alone();
  const Holdings holdings = Holdings::now();
  serve_one_client(lasting, lasting_peer);
  expect_return_to(holdings);

  const Footprint first = Footprint::now();
  const Clock::time_point start = Clock::now();
  std::uint64_t clients = 0;
  for (int sample = 1; sample <= kSamples && !HasFailure(); ++sample) {
    for (; Clock::now() < start + duration * sample / kSamples; ++clients) {
      serve_one_client(lasting, lasting_peer);
    }
    expect_return_to(holdings);
    const Footprint footprint = Footprint::now();
    std::cout << clients << " clients: " << Holdings::now() << ", " << footprint << std::endl;
    expect_no_growth(first, footprint);
  }
}

}  // namespace
}  // namespace tests
