// The device through its verbs: what the tests of the VAPI layer cannot see, since that layer never
// asks for anything that a NIC would refuse.

#include <gmock/gmock.h>

#include <random>
#include <vector>

#include "softhca/test_rig.h"
#include "tests/support/peer.h"

namespace softhca::testing {
namespace {

using ::testing::HasSubstr;

class Device : public ::testing::Test {
 protected:
  void TearDown() override { unsetenv("SOFTHCA_MODEL"); }

  // Opens the device as a model, with two connected QPs and a buffer.
  void open(const char* model, int cq_size = 1024) {
    setenv("SOFTHCA_MODEL", model, 1);
    end.reset();
    end.emplace(cq_size);
    std::tie(a, b) = end->loopback();
    memory = target_of(end->enrol(bytes.data(), bytes.size()));
  }

  std::vector<char> bytes = std::vector<char>(1 << 16);
  std::optional<End> end;
  ibv_qp* a = nullptr;
  ibv_qp* b = nullptr;
  Target memory = {};
};

TEST_F(Device, GatherAndScatterListsOfAnyShapeArriveExactly) {
  open("none");
  constexpr size_t kHalf = 1 << 15;
  std::mt19937 random(1);
  const auto scatter = [&](size_t base, std::vector<ibv_sge>& list) {
    for (size_t i = 0, count = random() % 5; i < count; ++i) {
      const uint32_t length = random() % 4 == 0 ? 0 : random() % (4U << random() % 10);
      list.push_back({memory.address + base + i * 4096 + random() % 64, length, memory.key});
    }
  };
  // Long enough for the region to move to shared pages on the way.
  for (int round = 0; round < 1000; ++round) {
    std::vector<ibv_sge> from;
    std::vector<ibv_sge> to;
    scatter(0, from);
    scatter(kHalf, to);
    std::vector<char*> places;
    for (const ibv_sge& part : to) {
      for (size_t i = 0; i < part.length; ++i)
        places.push_back(&bytes[part.addr - memory.address + i]);
    }
    size_t length = 0;
    std::fill(bytes.begin() + kHalf, bytes.end(), 0);
    for (ibv_sge& part : from) {
      part.length = std::min<size_t>(part.length, places.size() - length);
      for (size_t i = 0; i < part.length; ++i)
        bytes[part.addr - memory.address + i] = ++length % 127 + 1;
    }

    ibv_recv_wr receive{0, nullptr, to.data(), static_cast<int>(to.size())};
    ibv_send_wr send{};
    send.opcode = IBV_WR_SEND;
    send.send_flags = IBV_SEND_SIGNALED;
    send.sg_list = from.data();
    send.num_sge = from.size();
    ibv_recv_wr* bad_receive = nullptr;
    ibv_send_wr* bad_send = nullptr;
    ASSERT_EQ(ibv_post_recv(b, &receive, &bad_receive), 0);
    ASSERT_EQ(ibv_post_send(a, &send, &bad_send), 0);
    ASSERT_EQ(end->wait().byte_len, length);
    ASSERT_EQ(end->wait().status, IBV_WC_SUCCESS);
    for (size_t i = 0; i < length; ++i) ASSERT_EQ(std::exchange(*places[i], 0), (i + 1) % 127 + 1);
    static const std::vector<char> kZeros(kHalf);
    ASSERT_EQ(memcmp(&bytes[kHalf], kZeros.data(), kHalf), 0) << "a byte landed outside";
  }
}

TEST_F(Device, RemoteAccessNeedsTheKeyItsBoundsItsRightsAndItsPd) {
  open("none");
  const Target small = target_of(end->enrol(&bytes[100], 100));
  const Target local_only = target_of(end->enrol(bytes.data(), 100, IBV_ACCESS_LOCAL_WRITE));
  const Target foreign = target_of(made(
      reg_mr_iova2(made(alloc_pd(end->context)), bytes.data(), 100, memory.address, kAllAccess)));
  ibv_mr* const old = end->enrol(bytes.data(), 100);
  const Target stale = target_of(old);
  ASSERT_EQ(dereg_mr(old), 0);
  bytes[1000] = 1;

  for (const Target target : {small + 100, small + -1, Target{small.address, small.key + 1},
                              Target{small.address, ~0U}, local_only, foreign, stale}) {
    std::tie(a, b) = end->loopback();
    EXPECT_EQ(end->perform(a, IBV_WR_RDMA_WRITE, memory + 1000, 1, target), IBV_WC_REM_ACCESS_ERR);
    ibv_async_event event{};
    ASSERT_EQ(get_async_event(end->context, &event), 0);
    EXPECT_EQ(event.event_type, IBV_EVENT_QP_ACCESS_ERR);
    EXPECT_EQ(event.element.qp, b);
    ack_async_event(&event);
  }
  EXPECT_EQ(std::ranges::count(bytes, 1), 1);
}

TEST_F(Device, RetriesRunOutOnlyIfTheyAreFinite) {
  open("none");
  ASSERT_EQ(End::post(a, IBV_WR_SEND, memory, 8), 0);
  EXPECT_TRUE(tests::never([&] { return end->poll().has_value(); }));
  ASSERT_EQ(End::receive(b, memory + 64, 8), 0);
  EXPECT_EQ(end->wait().opcode, IBV_WC_RECV);
  EXPECT_EQ(end->wait().status, IBV_WC_SUCCESS);

  for (const bool target_is_ready : {true, false}) {
    ibv_qp* const sender = end->new_qp();
    ibv_qp* const target = end->new_qp();
    if (target_is_ready) end->connect(target, sender->qp_num);
    ibv_qp_attr attr = end->attributes_for(target->qp_num);
    attr.rnr_retry = attr.retry_cnt = attr.timeout = 3;
    End::connect(sender, attr);
    EXPECT_EQ(end->perform(sender, IBV_WR_SEND, memory, 8),
              target_is_ready ? IBV_WC_RNR_RETRY_EXC_ERR : IBV_WC_RETRY_EXC_ERR);
  }
}

TEST_F(Device, SqdFinishesWhatHasStartedAndHoldsTheRest) {
  open("none");
  ASSERT_EQ(End::post(a, IBV_WR_SEND, memory, 8), 0);
  ibv_qp_attr attr{};
  attr.en_sqd_async_notify = 1;
  ASSERT_EQ(End::move(a, attr, IBV_QPS_SQD, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
  ASSERT_EQ(End::post(a, IBV_WR_RDMA_WRITE, memory, 8, memory + 8), 0);
  ibv_qp_init_attr init{};
  ASSERT_EQ(query_qp(a, &attr, 0, &init), 0);
  EXPECT_EQ(attr.sq_draining, 1);

  ASSERT_EQ(End::receive(b, memory + 64, 8), 0);
  ibv_async_event event{};
  ASSERT_EQ(get_async_event(end->context, &event), 0);
  EXPECT_EQ(event.event_type, IBV_EVENT_SQ_DRAINED);
  ack_async_event(&event);
  EXPECT_EQ(end->wait().opcode, IBV_WC_RECV);
  EXPECT_EQ(end->wait().opcode, IBV_WC_SEND);
  EXPECT_TRUE(tests::never([&] { return end->poll().has_value(); }));
  ASSERT_EQ(End::move(a, attr, IBV_QPS_RTS), 0);
  EXPECT_EQ(end->wait().opcode, IBV_WC_RDMA_WRITE);
}

TEST_F(Device, ANewQpWithAnOldNumberIsNotTheOneConnectedTo) {
  open("none");
  const uint32_t number = b->qp_num;
  do {
    ASSERT_EQ(destroy_qp(b), 0);
    b = end->new_qp();
  } while (b->qp_num != number);
  end->connect(b, a->qp_num);
  EXPECT_EQ(end->perform(a, IBV_WR_RDMA_WRITE, memory, 8, memory + 64), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Device, ASendThatWaitsForADyingPeerFailsWhateverItsTimeout) {
  tests::Peer peer([](const tests::Channel& parent) {
    const End side;
    side.connect_over(parent);
    parent.meet();
  });
  open("none");
  ASSERT_EQ(End::post(end->connect_over(peer), IBV_WR_SEND, memory, 8), 0);
  peer.kill();
  EXPECT_EQ(end->wait().status, IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Device, APeerFromElsewhereIsRefusedWithTheReason) {
  open("none");
  ibv_ah_attr address = end->own_address();
  address.dlid = address.dlid % 1000 + 1;
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(create_ah(end->pd, &address), nullptr);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("one host"));
}

TEST_F(Device, AForkedChildCannotUseItsParentsObjectsButCanOpenItsOwn) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "TSan cannot start a thread in the child of a process that has threads";
#endif
  open("none");
  tests::Peer child([this](const tests::Channel& parent) {
    EXPECT_EQ(End::post(a, IBV_WR_SEND, memory, 8), EIO);
    EXPECT_EQ(destroy_qp(a), EIO);
    const End own;
    ibv_qp* const qp = own.connect_over(parent);
    bytes[0] = 7;
    EXPECT_EQ(own.perform(qp, IBV_WR_RDMA_WRITE, target_of(own.enrol(bytes.data(), 1)), 1, memory),
              IBV_WC_SUCCESS);
  });
  end->connect_over(child);
  EXPECT_TRUE(child.succeeds());
  EXPECT_EQ(bytes[0], 7);
}

TEST_F(Device, AnUnknownModelIsRefusedWithTheList) {
  setenv("SOFTHCA_MODEL", "mlx6", 1);
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(open_device(device()), nullptr);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("irdma-roce"));
}

TEST_F(Device, Mlx5SendQueueShrinksWithItsRequests) {
  open(" MLX5 ");
  for (const ibv_qp_cap most :
       {ibv_qp_cap{8192, 1, 4, 1, 60}, {4681, 1, 1, 1, 220}, {2978, 1, 30, 1, 0}}) {
    EXPECT_NE(end->try_qp(most), nullptr);
    ibv_qp_cap more = most;
    ++more.max_send_wr;
    EXPECT_EQ(end->try_qp(more), nullptr);
  }
}

TEST_F(Device, SendSlotsAreFreedOnlyByPolling) {
  open("mlx5");
  for (int i = 0; i < 15; ++i)
    ASSERT_EQ(End::post(a, IBV_WR_RDMA_WRITE, memory, 1, memory + 1, 0), 0);
  ASSERT_EQ(End::post(a, IBV_WR_RDMA_WRITE, memory, 1, memory + 1), 0);
  EXPECT_EQ(End::post(a, IBV_WR_RDMA_WRITE, memory, 1, memory + 1), ENOMEM);
  end->wait();
  EXPECT_EQ(End::post(a, IBV_WR_RDMA_WRITE, memory, 1, memory + 1), 0);
}

TEST_F(Device, ACqOverrunIsFatal) {
  open("mlx5", 3);
  for (int i = 0; i < 4; ++i) ASSERT_EQ(End::post(a, IBV_WR_RDMA_WRITE, memory, 1, memory + 1), 0);
  ibv_wc completion{};
  EXPECT_LT(ibv_poll_cq(end->cq, 1, &completion), 0);
  ibv_async_event event{};
  ASSERT_EQ(get_async_event(end->context, &event), 0);
  EXPECT_EQ(event.event_type, IBV_EVENT_CQ_ERR);
  ack_async_event(&event);
}

TEST_F(Device, ErrorCompletionsOfAModelHoldJunk) {
  open("mlx4");
  ASSERT_EQ(End::receive(b, memory, 8, 42), 0);
  ASSERT_EQ(End::move(b, {}, IBV_QPS_ERR), 0);
  const ibv_wc flushed = end->wait();
  EXPECT_EQ(flushed.status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(flushed.wr_id, 42U);
  EXPECT_EQ(flushed.qp_num, b->qp_num);
  EXPECT_NE(flushed.opcode, IBV_WC_RECV);
  EXPECT_GT(flushed.byte_len, 8U);
}

TEST_F(Device, MasksMustFitExactlyAndRoceNeedsAGrh) {
  open("mlx5-roce");
  ibv_qp* const qp = end->new_qp();
  ibv_qp_attr attr = end->attributes_for(b->qp_num);
  EXPECT_EQ(attr.ah_attr.dlid, 0);
  EXPECT_EQ(End::move(qp, attr, IBV_QPS_ERR), EINVAL);
  EXPECT_EQ(End::move(qp, attr, IBV_QPS_INIT, End::kToInit | IBV_QP_QKEY), EINVAL);
  EXPECT_EQ(End::move(qp, attr, IBV_QPS_INIT, End::kToInit & ~IBV_QP_PORT), EINVAL);
  ASSERT_EQ(End::move(qp, attr, IBV_QPS_INIT, End::kToInit), 0);
  attr.ah_attr.is_global = 0;
  attr.ah_attr.dlid = 1;
  EXPECT_EQ(End::move(qp, attr, IBV_QPS_RTR, End::kToRtr), EINVAL);
  EXPECT_EQ(End::move(a, attr, IBV_QPS_SQD), EOPNOTSUPP);
}

TEST_F(Device, IrdmaHasSmallLimitsAndLacksVerbs) {
  open("irdma-roce");
  EXPECT_NE(end->try_qp({1, 1, 13, 13, 101}), nullptr);
  EXPECT_EQ(end->try_qp({1, 1, 14, 1, 0}), nullptr);
  EXPECT_EQ(end->try_qp({1, 1, 1, 1, 102}), nullptr);
  EXPECT_EQ(end->try_qp({1, 1, 1, 1, 0}, IBV_QPT_UC), nullptr);
  ibv_srq_init_attr srq{nullptr, {1, 1, 0}};
  EXPECT_EQ(create_srq(end->pd, &srq), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
}

}  // namespace
}  // namespace softhca::testing
