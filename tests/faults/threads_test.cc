// Many threads at once, and the ways in which threads and programs end.
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/faults/conversation.h"
#include "tests/faults/process.h"
#include "tests/support/events.h"

namespace tests {
namespace {

void in_threads(int count, const std::function<void(int index)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] { EXPECT_NO_THROW(body(index)); });
  }
}

// Posts as soon as the queue has room.
template <typename Post>
void insist(Post post) {
  VAPI_ret_t result = VAPI_OK;
  require(eventually([&] { return (result = post()) != VAPI_E2BIG_WR_NUM; }), "no room came");
  must(result);
}

// For handlers, which may still be running when their CQ has been destroyed.
std::optional<VAPI_wc_desc_t> poll_if_there(const Cq& cq) {
  VAPI_wc_desc_t got;
  return VAPI_poll_cq(cq.hca, cq.handle, &got) == VAPI_OK ? std::optional(got) : std::nullopt;
}

// Each call of the handler posts the request that causes the next.
const std::atomic<int>& keep_handler_busy(
    Hca& side, const std::function<void()>& also = [] {}) {
  const Qp qp = side.connected_pair().first;
  const auto again = [=] {
    while (poll_if_there(qp.send_cq)) {
    }
    VAPI_req_comp_notif(qp.hca, qp.send_cq.handle, VAPI_NEXT_COMP);
    qp.send({.opcode = VAPI_RDMA_WRITE});
  };
  const std::atomic<int>& calls = on_completion(side, qp.send_cq, [=] { again(), also(); });
  again();
  return calls;
}

using Threads = VapiTest;

TEST_F(Threads, PostersPollersAndAHandlerShareTheQueuesAndLoseNothing) {
  const std::uint64_t each = repetitions(3000, 500'000);
  const Cq cq = create_cq(1024);
  const auto pair = connected_pair({.send_depth = 64, .receive_depth = 64, .cq = cq});
  auto& seen = keep<std::vector<std::atomic<int>>>(4 * each);
  auto& total = keep<std::atomic<std::uint64_t>>(0);
  const auto collect = [&seen, &total, cq] {
    while (const std::optional<VAPI_wc_desc_t> got = poll_if_there(cq)) {
      EXPECT_EQ(got->status, VAPI_SUCCESS);
      ++seen.at(got->id);
      ++total;
    }
  };
  on_completion(*this, cq, collect);

  in_threads(4, [&](int index) {
    for (VAPI_wr_id_t id = index * each; id < (index + 1) * each; ++id) {
      if (id % 100 == 0) must(VAPI_req_comp_notif(hca, cq.handle, VAPI_NEXT_COMP));
      insist([&] {
        collect();
        return index < 2 ? pair.first.send({.id = id}) : pair.second.receive({.id = id});
      });
    }
  });
  EXPECT_TRUE(eventually([&] { return collect(), total == seen.size(); }));
  EXPECT_EQ(std::count(seen.begin(), seen.end(), 1), std::ssize(seen));
}

TEST_F(Threads, AnObjectMayBeDestroyedUnderThoseWhoUseIt) {
  for (std::uint64_t round = repetitions(40, 3000); round > 0; --round) {
    Hca side;
    const Cq cq = side.create_cq();
    const auto pair = side.connected_pair({.cq = cq});
    const Region from = side.buffer(4096), to = side.buffer(4096);
    const auto until_gone = [](VAPI_ret_t gone, const std::function<VAPI_ret_t()>& call) {
      for (VAPI_ret_t result; (result = call()) != gone; std::this_thread::yield()) {
        ASSERT_TRUE(result == VAPI_OK || result == VAPI_CQ_EMPTY || result == VAPI_E2BIG_WR_NUM)
            << VAPI_strerror_sym(result);
      }
    };
    std::atomic<int> destroyed = 0;
    in_threads(5, [&](int index) {
      VAPI_wc_desc_t got;
      if (index == 0) {
        until_gone(VAPI_EINVAL_QP_HNDL, [&] { return pair.first.send({.entries = from.all()}); });
      } else if (index == 1) {
        until_gone(VAPI_EINVAL_QP_HNDL, [&] { return pair.second.receive({.entries = to.all()}); });
      } else if (index == 2) {
        until_gone(VAPI_EINVAL_CQ_HNDL, [&] { return VAPI_poll_cq(hca, cq.handle, &got); });
      } else {  // Two threads try, and one succeeds.
        std::this_thread::sleep_for(std::chrono::microseconds(round % 20 * 50));
        destroyed += VAPI_deregister_mr(hca, round % 2 == 0 ? to.handle : from.handle) == VAPI_OK;
        destroyed += VAPI_destroy_qp(hca, pair.second.handle) == VAPI_OK;
        destroyed += VAPI_destroy_qp(hca, pair.first.handle) == VAPI_OK;
        VAPI_ret_t result = VAPI_EBUSY;
        EXPECT_TRUE(
            eventually([&] { return (result = VAPI_destroy_cq(hca, cq.handle)) != VAPI_EBUSY; }));
        destroyed += result == VAPI_OK;
      }
    });
    ASSERT_EQ(destroyed, 4);
  }
}

TEST(ThreadsAlone, OpenUseAndCloseTheAdapterIndependently) {
  const Holdings before = Holdings::now();
  in_threads(4, [](int) {
    for (std::uint64_t round = repetitions(15, 2000); round > 0; --round) {
      Hca side;
      const auto [a, b] = side.connected_pair();
      const std::atomic<int>& calls = on_completion(side, b.receive_cq);
      must(VAPI_req_comp_notif(side.hca, b.receive_cq.handle, VAPI_NEXT_COMP));
      const Region to = side.buffer(100);
      must(b.receive({.entries = to.all()}));
      EXPECT_EQ(perform(a, {.entries = side.filled_buffer(100, 1).all()}), VAPI_SUCCESS);
      EXPECT_TRUE(eventually([&] { return calls == 1; }));
      b.receive_cq.expect(0);
      EXPECT_TRUE(to.holds(1, 100));
    }
  });
  expect_return_to(before);
}

TEST_F(Threads, ACancelledThreadLeavesNoLockHeld) {
  const auto pair = connected_pair();
  const Cq cq = pair.second.receive_cq;
  set_handler(cq, EVAPI_POLL_CQ_UNBLOCK_HANDLER);
  const VAPI_mr_t request = region_request(memory(64));
  // The cancellation is pending through every call, and only the blocking one may act on it.
  std::function<void()> victim = [&] {
    pthread_cancel(pthread_self());
    EXPECT_OK(try_region(request));
    EXPECT_OK(try_qp(qp_request({}, cq, cq)));
    EXPECT_OK(pair.first.send({.id = 1}));
    EXPECT_OK(pair.second.receive({.id = 1}));
    for (VAPI_wc_desc_t got; VAPI_poll_cq(hca, cq.handle, &got) != VAPI_OK;) sched_yield();
    EXPECT_OK(pair.first.send({.id = 2}));
    for (VAPI_wc_desc_t got;;) EVAPI_poll_cq_block(hca, cq.handle, 0, &got);
  };
  const auto run = [](void* body) -> void* {
    (*static_cast<std::function<void()>*>(body))();
    return nullptr;
  };
  for (int round = 0; round < 5; ++round) {
    pthread_t thread;
    ASSERT_EQ(pthread_create(&thread, nullptr, run, &victim), 0);
    void* result = nullptr;
    pthread_join(thread, &result);
    ASSERT_EQ(result, PTHREAD_CANCELED);
    ASSERT_OK(pair.second.receive({.id = 2}));
    VAPI_wc_desc_t got;
    ASSERT_OK(EVAPI_poll_cq_block(hca, cq.handle, 15'000'000, &got));
    pair.first.send_cq.expect(1);
    pair.first.send_cq.expect(2);
  }
}

TEST_F(Threads, OfTheLibraryTakeNoSignal) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer has threads of its own";
  EventLog::start(*this);
  on_completion(*this, create_qp({.send_depth = 100'000}).send_cq);
  int others = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (task.path().filename() == std::to_string(gettid())) continue;
    std::ifstream status(task.path() / "status");
    for (std::string word; status >> word && word != "SigBlk:";) {
    }
    std::uint64_t blocked = 0;
    status >> std::hex >> blocked;
    for (const int signal : {SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGUSR1, SIGPIPE}) {
      EXPECT_EQ(blocked >> (signal - 1) & 1, 1U) << task.path();
    }
    ++others;
  }
  EXPECT_GE(others, 2);
}

TEST_F(Threads, AChildForkedAmidTrafficStartsAfresh) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's allocator is not safe across such a fork";
  Hca busy;
  const std::atomic<int>& calls = keep_handler_busy(busy);
  const std::jthread churn([](const std::stop_token& stop) {
    while (!stop.stop_requested()) Hca().connected_pair();
  });
  for (std::uint64_t round = repetitions(10, 300); round > 0; --round) {
    in_child([] {
      Hca side;
      const auto [a, b] = side.connected_pair();
      deliver(a, b);
    });
    const int before = calls;
    ASSERT_TRUE(eventually([&] { return calls > before; }));
  }
}

TEST(Exit, WhileHandlersRunAndThreadsPoll) {
  for (std::uint64_t round = repetitions(5, 300); round > 0; --round) {
    in_child([] {
      Hca side;
      EventLog::start(side);
      const std::atomic<int>& calls = keep_handler_busy(side);
      const Qp stalled = side.connected_pair().first;
      must(stalled.send());
      side.set_handler(stalled.send_cq, EVAPI_POLL_CQ_UNBLOCK_HANDLER);
      std::thread([stalled] {
        for (VAPI_wc_desc_t got;;)
          EVAPI_poll_cq_block(stalled.hca, stalled.send_cq.handle, 1, &got);
      }).detach();
      require(eventually([&] { return calls > 10; }), "the handler is not called");
      std::exit(0);
    });
  }
}

TEST(Exit, FromInsideAHandler) {
  in_child([] {
    Hca side;
    keep_handler_busy(side, [] { std::exit(0); });
    for (;;) pause();
  });
}

TEST(Exit, MayReleaseEverythingFromAtexit) {
  in_child([] {
    static Hca* side = new Hca;
    keep_handler_busy(*side);
    std::atexit([] {
      delete side;
      if (testing::Test::HasFailure()) _exit(1);
    });
    std::exit(0);
  });
}

// Old programs start their workers and end main() with pthread_exit. That takes the memory map out
// of /proc/self, and the process's id no longer leads to its memory.
TEST(Exit, OfTheMainThreadAloneLeavesTheOthersConnected) {
  if (kSanitized) GTEST_SKIP() << "sanitizers need the main thread";
  Peer peer([](const Channel& parent) {
    auto* const side = new Hca;
    converse(*side, parent);
    std::thread([&parent, side] {
      EXPECT_TRUE(eventually([] { return std::ifstream("/proc/self/maps").peek() == EOF; }));
      EXPECT_NO_THROW(converse(*side, parent));
      delete side;
      EXPECT_NO_THROW(Hca reopened; converse(reopened, parent));
      std::fflush(nullptr);
      _exit(testing::Test::HasFailure() ? 1 : 0);
    }).detach();
    syscall(SYS_exit, 0);  // pthread_exit would unwind the test's frames.
  });
  Hca side;
  for (int i = 0; i < 3; ++i) converse(side, peer);
  EXPECT_TRUE(peer.succeeds());
}

}  // namespace
}  // namespace tests
