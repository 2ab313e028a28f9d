// Completion queues, the ways to wait on them, and asynchronous events.
#include "tests/support/events.h"

#include <pthread.h>

#include <csignal>
#include <future>

#include "tests/support/hca.h"

namespace tests {
namespace {

// The tests watch `cq_`, which takes the receives of `b_`.
class Completions : public VapiTest {
 protected:
  // One message, with all its completions in their CQs or hidden.
  void arrive(const Send& send = {}, bool signalled = true) {
    must(b_.receive({.id = send.id, .signalled = signalled}));
    must(a_.send(send));
    a_.send_cq.expect(send.id);
  }
  void arm(VAPI_cq_notif_type_t type = VAPI_NEXT_COMP) {
    must(VAPI_req_comp_notif(hca, cq_.handle, type));
  }
  static bool settles_at(const std::atomic<int>& calls, int count) {
    return eventually([&] { return calls >= count; }) && never([&] { return calls > count; });
  }
  VAPI_ret_t block(MT_size_t microseconds) {
    return EVAPI_poll_cq_block(hca, cq_.handle, microseconds, &found_);
  }

  const std::pair<Qp, Qp> pair_ = connected_pair();
  const Qp &a_ = pair_.first, &b_ = pair_.second;
  const Cq& cq_ = b_.receive_cq;
  VAPI_wc_desc_t found_ = junk<VAPI_wc_desc_t>();
};

TEST_F(Completions, AnEmptyPollLeavesTheRecordAlone) {
  arrive({}, false);
  EXPECT_RET(VAPI_poll_cq(hca, cq_.handle, &found_), VAPI_CQ_EMPTY);
  EXPECT_TRUE(is_junk(found_));
}

TEST_F(Completions, PeekingCountsAndTakesNothing) {
  EXPECT_RET(EVAPI_peek_cq(hca, cq_.handle, 0), VAPI_E2BIG_CQ_NUM);
  EXPECT_RET(EVAPI_peek_cq(hca, cq_.handle, cq_.size + 1), VAPI_E2BIG_CQ_NUM);
  EXPECT_RET(EVAPI_peek_cq(hca, cq_.handle, cq_.size), VAPI_CQ_EMPTY);
  arrive({.id = 1});
  arrive({.id = 2});
  cq_.await(2);
  EXPECT_RET(EVAPI_peek_cq(hca, cq_.handle, 3), VAPI_CQ_EMPTY);
  cq_.expect(1);
  EXPECT_RET(EVAPI_peek_cq(hca, cq_.handle, 2), VAPI_CQ_EMPTY);
  cq_.expect(2);
}

TEST_F(Completions, ResizingKeepsTheEntries) {
  for (const VAPI_wr_id_t id : {1, 2, 3}) arrive({.id = id});
  cq_.await(3);
  VAPI_cqe_num_t size = 0, queried = 0;
  EXPECT_RET(VAPI_resize_cq(hca, cq_.handle, limits.max_num_ent_cq + 1, &size), VAPI_E2BIG_CQ_NUM);
  for (const VAPI_cqe_num_t asked : {50000, 3}) {
    ASSERT_OK(VAPI_resize_cq(hca, cq_.handle, asked, &size));
    ASSERT_OK(VAPI_query_cq(hca, cq_.handle, &queried));
    EXPECT_GE(size, asked);
    EXPECT_EQ(queried, size);
  }
  for (const VAPI_wr_id_t id : {1, 2, 3}) cq_.expect(id);
  deliver(a_, b_);
}

TEST_F(Completions, AnOverfullCqLosesNothingSilently) {
  const EventLog& log = EventLog::start(*this);
  const Cq small = create_cq(1);
  const u_int32_t count = small.size + 10;
  const Qp qp = connected_pair({.receive_depth = count, .cq = small}, {}).first;
  for (u_int32_t id = 0; id < count; ++id) must(qp.receive({.id = id}));
  must(qp.move_to(VAPI_ERR));
  u_int32_t next = 0;
  EXPECT_TRUE(eventually([&] {
    if (VAPI_poll_cq(hca, small.handle, &found_) == VAPI_OK && found_.id == next) ++next;
    return next == count || log.count(VAPI_CQ_ERROR) > 0;
  }));
}

TEST_F(Completions, ACqHasOneHandlerKnownByTheCqsHandle) {
  const VAPI_completion_event_handler_t ignore = [](VAPI_hca_hndl_t, VAPI_cq_hndl_t, void*) {};
  EVAPI_compl_handler_hndl_t handle;
  EXPECT_RET(EVAPI_clear_comp_eventh(hca, cq_.handle), VAPI_EINVAL_PARAM);
  EXPECT_RET(EVAPI_set_comp_eventh(hca, cq_.handle, nullptr, nullptr, &handle), VAPI_EINVAL_PARAM);
  EXPECT_EQ(set_handler(cq_, ignore), cq_.handle);
  EXPECT_RET(EVAPI_set_comp_eventh(hca, cq_.handle, ignore, nullptr, &handle), VAPI_EBUSY);
  EXPECT_OK(EVAPI_clear_comp_eventh(hca, cq_.handle));
  EXPECT_RET(EVAPI_clear_comp_eventh(hca, cq_.handle), VAPI_EINVAL_PARAM);
}

TEST_F(Completions, ArmingBringsOneCall) {
  EXPECT_RET(VAPI_req_comp_notif(hca, cq_.handle, VAPI_NOTIF_NONE), VAPI_EINVAL_PARAM);
  EXPECT_RET(VAPI_req_comp_notif(hca, cq_.handle, static_cast<VAPI_cq_notif_type_t>(3)),
             VAPI_EINVAL_PARAM);
  const auto& calls = on_completion(*this, cq_);
  deliver(a_, b_);
  for (int round = 0; round < 2; ++round) {
    arm();
    EXPECT_TRUE(settles_at(calls, round));
    deliver(a_, b_);
    deliver(a_, b_);
    EXPECT_TRUE(settles_at(calls, round + 1));
  }
}

TEST_F(Completions, AHiddenCompletionNeitherCallsNorDisarms) {
  const auto& calls = on_completion(*this, cq_);
  arm();
  arrive({}, false);
  EXPECT_TRUE(settles_at(calls, 0));
  arrive();
  EXPECT_TRUE(settles_at(calls, 1));
}

TEST_F(Completions, SolicitedArmingWaitsForASolicitedMessageOrAnError) {
  const auto& calls = on_completion(*this, cq_);
  arm(VAPI_SOLIC_COMP);
  deliver(a_, b_);
  EXPECT_TRUE(settles_at(calls, 0));
  deliver(a_, b_, {.solicited = true});
  EXPECT_TRUE(settles_at(calls, 1));
  arm(VAPI_SOLIC_COMP);
  must(b_.receive());
  must(b_.move_to(VAPI_ERR));
  EXPECT_TRUE(settles_at(calls, 2));
}

TEST_F(Completions, ArmingForSeveralWaitsForThatManyOrFiresAtOnce) {
  EXPECT_RET(EVAPI_req_ncomp_notif(hca, create_cq(40000).handle, 32768), VAPI_E2BIG_CQ_NUM);
  EXPECT_RET(EVAPI_req_ncomp_notif(hca, cq_.handle, 0), VAPI_E2BIG_CQ_NUM);
  const auto& calls = on_completion(*this, cq_);
  ASSERT_OK(EVAPI_req_ncomp_notif(hca, cq_.handle, 3));
  arrive();
  arrive();
  EXPECT_TRUE(settles_at(calls, 0));
  arrive();
  EXPECT_TRUE(settles_at(calls, 1));
  ASSERT_OK(EVAPI_req_ncomp_notif(hca, cq_.handle, 2));
  EXPECT_TRUE(settles_at(calls, 2));
}

TEST_F(Completions, HandlersRunOneAtATimeAndClearingDoesNotWait) {
  auto& entered = keep<std::atomic<bool>>();
  auto& released = keep<std::atomic<bool>>();
  const auto& first = on_completion(*this, cq_, [&, program = std::this_thread::get_id()] {
    EXPECT_NE(std::this_thread::get_id(), program);
    entered = true;
    EXPECT_TRUE(eventually([&] { return released.load(); }));
  });
  const auto& second = on_completion(*this, a_.receive_cq);
  arm();
  arrive();
  ASSERT_TRUE(eventually([&] { return entered.load(); }));
  must(VAPI_req_comp_notif(hca, a_.receive_cq.handle, VAPI_NEXT_COMP));
  deliver(b_, a_);
  EXPECT_TRUE(settles_at(second, 0));
  EXPECT_OK(EVAPI_clear_comp_eventh(hca, cq_.handle));
  EXPECT_EQ(first, 0);
  released = true;
  EXPECT_TRUE(settles_at(second, 1));
}

TEST_F(Completions, AHandlerMayDestroyItsOwnQpAndCq) {
  const auto& calls = on_completion(*this, cq_, [this] {
    EXPECT_OK(EVAPI_clear_comp_eventh(hca, cq_.handle));
    EXPECT_OK(VAPI_destroy_qp(hca, b_.handle));
    EXPECT_OK(VAPI_destroy_cq(hca, cq_.handle));
  });
  arrive();
  arm();
  EXPECT_TRUE(settles_at(calls, 1));
}

TEST_F(Completions, BlockingNeedsThePseudoHandler) {
  EXPECT_RET(block(1), VAPI_EINVAL_PARAM);
  on_completion(*this, cq_);
  EXPECT_RET(block(1), VAPI_EINVAL_PARAM);
}

TEST_F(Completions, BlockingEndsWithACompletionOrTheTimeout) {
  set_handler(cq_, EVAPI_POLL_CQ_UNBLOCK_HANDLER);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_RET(block(5000), VAPI_ETIMEOUT);
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::microseconds(5000));
  auto result = std::async(std::launch::async, [&] { return block(0); });
  arrive({.id = 1}, false);
  EXPECT_EQ(result.wait_for(kQuietTime), std::future_status::timeout);
  arrive({.id = 2});
  ASSERT_OK(result.get());
  EXPECT_EQ(found_.id, 2U);
}

TEST_F(Completions, AnEarlyUnblockEndsTheNextSleepOnly) {
  set_handler(cq_, EVAPI_POLL_CQ_UNBLOCK_HANDLER);
  ASSERT_OK(EVAPI_poll_cq_unblock(hca, cq_.handle));
  EXPECT_RET(block(0), VAPI_CQ_EMPTY);
  EXPECT_RET(block(1000), VAPI_ETIMEOUT);
}

TEST_F(Completions, ASignalEndsABlockingPoll) {
  set_handler(cq_, EVAPI_POLL_CQ_UNBLOCK_HANDLER);
  struct sigaction action {
  }, previous{};
  action.sa_handler = [](int) {};
  sigaction(SIGUSR1, &action, &previous);
  std::atomic<VAPI_ret_t> result = VAPI_OK;
  std::thread sleeper([&] { result = block(std::chrono::microseconds(kPatience).count()); });
  EXPECT_TRUE(eventually([&] {
    pthread_kill(sleeper.native_handle(), SIGUSR1);
    return result != VAPI_OK;
  }));
  sleeper.join();
  sigaction(SIGUSR1, &previous, nullptr);
  EXPECT_RET(result, VAPI_EINTR);
}

using AsyncEvents = VapiTest;

TEST_F(AsyncEvents, ReachEveryHandlerThatIsStillSet) {
  const EventLog &first = EventLog::start(*this), &cleared = EventLog::start(*this),
                 &last = EventLog::start(*this);
  EVAPI_async_handler_hndl_t handle;
  EXPECT_RET(EVAPI_set_async_event_handler(hca, nullptr, nullptr, &handle), VAPI_EINVAL_PARAM);
  ASSERT_OK(EVAPI_clear_async_event_handler(hca, cleared.handle));
  EXPECT_RET(EVAPI_clear_async_event_handler(hca, cleared.handle), VAPI_EINVAL_PARAM);

  const Qp qp = connected_pair().first;
  ASSERT_OK(qp.modify(draining()));
  EXPECT_EQ(first.await(VAPI_SEND_QUEUE_DRAINED).modifier.qp_hndl, qp.handle);
  EXPECT_EQ(last.await(VAPI_SEND_QUEUE_DRAINED).syndrome, VAPI_EV_SYNDROME_NONE);
  EXPECT_TRUE(cleared.events().empty());
}

TEST_F(AsyncEvents, RunBesideACompletionHandlerWithSignalsBlocked) {
  const EventLog& log = EventLog::start(*this);
  const Qp qp = connected_pair().first;
  const auto& calls = on_completion(*this, qp.send_cq, [&log, qp] {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    EXPECT_TRUE(sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGALRM));
    EXPECT_OK(qp.modify(draining()));
    EXPECT_TRUE(eventually([&] { return log.count(VAPI_SEND_QUEUE_DRAINED) == 1; }));
  });
  ASSERT_OK(VAPI_req_comp_notif(hca, qp.send_cq.handle, VAPI_NEXT_COMP));
  ASSERT_OK(qp.send({.opcode = VAPI_RDMA_WRITE, .remote = buffer(1).remote()}));
  EXPECT_TRUE(eventually([&] { return calls == 1; }));
}

TEST_F(AsyncEvents, TellOfTheFirstMessageInRtrAndOfTheLastSharedReceive) {
  if (refuses_srq()) return;
  const EventLog& log = EventLog::start(*this);
  const Srq srq = create_srq(4);
  const Qp a = create_qp(), b = create_qp({.srq = srq});
  a.connect(b.address);
  b.connect(a.address, VAPI_RTR);
  ASSERT_OK(srq.receive());
  ASSERT_OK(a.send());
  b.receive_cq.expect(0);
  ASSERT_OK(b.move_to(VAPI_ERR));
  if (on_device("rxe")) return;  // It raises neither.
  EXPECT_EQ(log.await(VAPI_QP_COMM_ESTABLISHED).modifier.qp_hndl, b.handle);
  EXPECT_EQ(log.await(VAPI_RECEIVE_QUEUE_DRAINED).modifier.qp_hndl, b.handle);
}

TEST_F(AsyncEvents, TellOfAPeersAccessViolation) {
  const EventLog& log = EventLog::start(*this);
  const auto [a, b] = connected_pair();
  const Region closed = buffer(8, VAPI_EN_LOCAL_WRITE);
  ASSERT_OK(
      a.send({.opcode = VAPI_RDMA_WRITE, .entries = closed.all(), .remote = closed.remote()}));
  a.send_cq.expect(0, VAPI_REM_ACCESS_ERR);
  EXPECT_TRUE(eventually([&qp = b] { return qp.state() == VAPI_ERR; }));
  if (on_device("rxe")) return;  // It raises no event for this.
  EXPECT_EQ(log.await(VAPI_LOCAL_WQ_ACCESS_VIOL_ERROR).modifier.qp_hndl, b.handle);
}

}  // namespace
}  // namespace tests
