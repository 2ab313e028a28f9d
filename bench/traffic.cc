// What a message costs between two processes, by kind, size and company.
#include <benchmark/benchmark.h>
#include <evapi.h>
#include <sys/uio.h>

#include <algorithm>
#include <list>
#include <thread>

#include "bench/pinned.h"
#include "tests/support/hca.h"
#include "tests/support/peer.h"

namespace bench {
namespace {

using benchmark::State;
using tests::Channel;
using tests::must;

// Enough traffic for regions to move to shared pages.
int warm_up_for(std::size_t size) { return size > 1 << 16 ? 100 : 1000; }

struct Setup {
  std::size_t size = 8;
  VAPI_ts_type_t transport = VAPI_TS_RC;
  bool srq = false;
  bool blocks = false;
  int qps = 1;  // Used in turn.
  int idle_regions = 0;
  int idle_processes = 0;
  int messages_per_reply = 1;
};

// One end. Its sends are unsignalled, and a receive's id is the index of its QP.
class Side : public tests::Hca {
 public:
  Side(const Setup& setup, const Channel& other) : setup_(setup) {
    const u_int32_t depth = std::max(16, 8 * setup.messages_per_reply);
    if (setup.srq) srq_ = create_srq(depth);
    if (setup.blocks) set_handler(cq_, EVAPI_POLL_CQ_UNBLOCK_HANDLER);
    for (int i = 0; i < setup.idle_regions; ++i)
      register_region(region_request({spare_.begin() + i, 1}));
    for (int i = 0; i < setup.qps; ++i) {
      const tests::Qp& qp = qps_.emplace_back(create_qp({.transport = setup.transport,
                                                         .send_depth = depth,
                                                         .receive_depth = depth,
                                                         .cq = cq_,
                                                         .srq = srq_}));
      const tests::Address peer = other.exchange(qp.address);
      qp.connect(peer);
      if (setup.transport == VAPI_TS_UD) message.to = destination(peer);
      for (u_int32_t j = 0; j < depth; ++j) receive(i);
    }
    message.remote = other.exchange(incoming_.remote());
    send_ = message.descriptor();
  }

  void post(VAPI_sr_desc_t& request, int qp = 0) {
    must(VAPI_post_sr(hca, qps_[qp].handle, &request));
  }
  void post_list(std::span<VAPI_sr_desc_t> list) {
    must(EVAPI_post_sr_list(hca, qps_[0].handle, list.size(), list.data()));
  }
  void send(int qp = 0) { post(send_, qp); }

  void receive(VAPI_wr_id_t qp) {
    receive_.id = qp;
    must(srq_ ? VAPI_post_srq(hca, srq_->handle, 1, &receive_, nullptr)
              : VAPI_post_rr(hca, qps_[qp].handle, &receive_));
  }

  VAPI_wc_desc_t wait() const {
    VAPI_wc_desc_t completion;
    VAPI_ret_t result;
    do {
      result = setup_.blocks ? EVAPI_poll_cq_block(hca, cq_.handle, 0, &completion)
                             : VAPI_poll_cq(hca, cq_.handle, &completion);
    } while (result == VAPI_CQ_EMPTY);
    if (result != VAPI_OK || completion.status != VAPI_SUCCESS)
      tests::require(false, "a request has failed");
    return completion;
  }

  // Replies until a message has an immediate value.
  void serve() {
    for (int due = setup_.messages_per_reply;;) {
      const VAPI_wc_desc_t completion = wait();
      if (completion.imm_data_valid != 0) return;
      if (--due == 0) {
        send(completion.id);
        due = setup_.messages_per_reply;
      }
      receive(completion.id);
    }
  }

  void dismiss_server() {
    must(qps_[0].send({.opcode = VAPI_SEND_WITH_IMM, .to = message.to, .signalled = false}));
  }

  // Carries one message each way, with a process that then sleeps.
  void greet(const Channel& other) {
    const tests::Qp qp = create_qp({.cq = cq_});
    qp.connect(other.exchange(qp.address));
    must(qp.receive());
    other.meet();
    must(qp.send({.signalled = false}));
    cq_.next();
  }

 private:
  const Setup setup_;
  const tests::Cq cq_ = create_cq(1 << 15);
  const std::span<std::uint8_t> spare_ = memory(setup_.idle_regions + 1);
  const tests::Region incoming_ = buffer(setup_.size + 40);  // With room for a GRH.
  tests::Receive receive_request_{.entries = incoming_.all()};
  VAPI_rr_desc_t receive_ = receive_request_.descriptor();
  VAPI_sr_desc_t send_{};
  std::optional<tests::Srq> srq_;
  std::vector<tests::Qp> qps_;

 public:
  const tests::Region outgoing = filled_buffer(setup_.size, 1);
  tests::Send message{.entries = outgoing.all(), .signalled = false};
};

// Runs `client` against a server in another process.
void with_server(const Setup& setup, const std::function<void(Side&)>& client) {
  const tests::Peer server([&](const Channel& parent) {
    Side side(setup, parent);
    const Pinned pinned(1);
    side.serve();
    parent.meet();
  });
  std::list<tests::Peer> idlers;
  for (int i = 0; i < setup.idle_processes; ++i) {
    idlers.emplace_back([](const Channel& parent) {
      Side side({.qps = 0}, parent);
      side.greet(parent);
      pause();
    });
  }
  Side side(setup, server);
  for (const tests::Peer& idler : idlers) {
    idler.exchange(tests::Remote{});
    side.greet(idler);
  }
  const Pinned pinned(0);
  client(side);
  side.dismiss_server();
  server.meet();
}

template <typename Step>
void warm_and_time(State& state, int warm_up, int iterations_per_step, Step step) {
  for (int i = 0; i < warm_up; ++i) step();
  while (state.KeepRunningBatch(iterations_per_step)) step();
}

// An iteration is one way.
void pingpong(State& state, Setup setup) {
  setup.size = state.range(0);
  with_server(setup, [&](Side& side) {
    int qp = 0;
    warm_and_time(state, warm_up_for(setup.size) + 2 * setup.qps, 2, [&] {
      side.send(qp);
      side.receive(side.wait().id);
      if (++qp == setup.qps) qp = 0;
    });
  });
}
BENCHMARK_CAPTURE(pingpong, rc, {})->Arg(8)->Arg(4096)->Arg(1 << 20)->UseRealTime();
BENCHMARK_CAPTURE(pingpong, ud, {.transport = VAPI_TS_UD})->Arg(8)->Arg(4096)->UseRealTime();
BENCHMARK_CAPTURE(pingpong, srq, {.srq = true})->Arg(8)->Arg(1 << 20)->UseRealTime();
BENCHMARK_CAPTURE(pingpong, blocking, {.blocks = true})->Arg(8)->UseRealTime();

// These are slow to set up, so their counts are fixed.
void crowded(benchmark::internal::Benchmark* benchmark) { benchmark->Arg(8)->Iterations(200'000); }
BENCHMARK_CAPTURE(pingpong, 1000_qps, {.qps = 1000})->Apply(crowded);
BENCHMARK_CAPTURE(pingpong, 100000_regions, {.idle_regions = 100'000})->Apply(crowded);
BENCHMARK_CAPTURE(pingpong, 16_processes, {.idle_processes = 14})->Apply(crowded);

// 8-byte sends, posted singly or in lists. The receiver's replies keep the sender from overtaking.
void stream(State& state) {
  constexpr int kWindow = 256;
  with_server({.messages_per_reply = kWindow}, [&](Side& side) {
    std::vector list(state.range(0), side.message.descriptor());
    const auto send_window = [&] {
      for (std::size_t sent = 0; sent < kWindow; sent += list.size()) {
        list.size() == 1 ? side.send() : side.post_list(list);
      }
    };
    for (int ahead = 0; ahead < 3; ++ahead) send_window();
    warm_and_time(state, warm_up_for(8), kWindow, [&] {
      send_window();
      side.receive(side.wait().id);
    });
  });
}
BENCHMARK(stream)->ArgName("list")->Arg(1)->Arg(16)->UseRealTime();

VAPI_sr_desc_t signalled(Side& side, VAPI_wr_opcode_t opcode) {
  side.message.opcode = opcode;
  side.message.signalled = true;
  return side.message.descriptor();
}

// From the post to its completion.
void rdma(State& state, VAPI_wr_opcode_t opcode) {
  with_server({.size = std::size_t(state.range(0))}, [&](Side& side) {
    VAPI_sr_desc_t request = signalled(side, opcode);
    warm_and_time(state, warm_up_for(state.range(0)), 1, [&] {
      side.post(request);
      side.wait();
    });
  });
}
void sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(8)->Arg(1 << 16)->Arg(1 << 20)->UseRealTime();
}
BENCHMARK_CAPTURE(rdma, write, VAPI_RDMA_WRITE)->Apply(sizes);
BENCHMARK_CAPTURE(rdma, read, VAPI_RDMA_READ)->Apply(sizes);
BENCHMARK_CAPTURE(rdma, atomic, VAPI_ATOMIC_FETCH_AND_ADD)->Arg(8)->UseRealTime();
// scripts/bench divides this one's system calls by its count.
BENCHMARK_CAPTURE(rdma, counted, VAPI_RDMA_WRITE)->Arg(8)->Iterations(100'000);

// The same write, from a region that is registered for it alone.
void register_and_write(State& state) {
  with_server({.size = std::size_t(state.range(0))}, [&](Side& side) {
    VAPI_sr_desc_t request = signalled(side, VAPI_RDMA_WRITE);
    const auto memory = side.memory(state.range(0));
    std::ranges::fill(memory, 1);
    VAPI_mr_t wanted = side.region_request(memory);
    request.sg_lst_p->addr = wanted.start;
    warm_and_time(state, warm_up_for(state.range(0)), 1, [&] {
      VAPI_mr_hndl_t region;
      VAPI_mr_t granted;
      must(VAPI_register_mr(side.hca, &wanted, &region, &granted));
      request.sg_lst_p->lkey = granted.l_key;
      side.post(request);
      side.wait();
      must(VAPI_deregister_mr(side.hca, region));
    });
  });
}
BENCHMARK(register_and_write)->Arg(1 << 16)->UseRealTime();

// The floor of a write by kernel copy.
void bare_kernel_copy(State& state) {
  const std::span<char> buffer(static_cast<char*>(valloc(state.range(0))), state.range(0));
  const std::unique_ptr<char, void (*)(void*)> owner(buffer.data(), free);
  const tests::Peer target([&](const Channel& parent) {
    std::ranges::fill(buffer, 2);
    parent.meet();
    pause();
  });
  target.meet();
  const Pinned pinned(0);
  std::ranges::fill(buffer, 1);
  const iovec whole{buffer.data(), buffer.size()};
  warm_and_time(state, warm_up_for(state.range(0)), 1, [&] {
    if (process_vm_writev(target.pid(), &whole, 1, &whole, 1, 0) < 0)
      tests::require(false, "process_vm_writev has failed");
  });
}
BENCHMARK(bare_kernel_copy)->Apply(sizes);

// Each thread sends to itself, on QPs and CQs of its own. An iteration is one message of each.
void threads(State& state) {
  constexpr int kBatch = 200'000;
  tests::Hca adapter;
  std::vector<std::function<void()>> loops;
  loops.reserve(state.range(0));
  for (int i = 0; i < state.range(0); ++i) {
    loops.emplace_back(
        [pair = adapter.connected_pair(), from = adapter.buffer(8), to = adapter.buffer(8)] {
          const auto& [sender, receiver] = pair;
          tests::Send message{.entries = from.all(), .signalled = false};
          tests::Receive room{.entries = to.all()};
          VAPI_sr_desc_t send = message.descriptor();
          VAPI_rr_desc_t receive = room.descriptor();
          for (int sent = 0; sent < kBatch; ++sent) {
            must(VAPI_post_rr(receiver.hca, receiver.handle, &receive));
            must(VAPI_post_sr(sender.hca, sender.handle, &send));
            VAPI_wc_desc_t completion;
            while (VAPI_poll_cq(receiver.hca, receiver.receive_cq.handle, &completion) ==
                   VAPI_CQ_EMPTY) {
            }
          }
        });
  }
  while (state.KeepRunningBatch(kBatch))
    const std::vector<std::jthread> running(loops.begin(), loops.end());
}
BENCHMARK(threads)->Arg(1)->Arg(2)->Iterations(200'000);

}  // namespace
}  // namespace bench
