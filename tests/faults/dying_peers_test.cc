// Peers that are killed or stopped at a random moment, while both sides are busy.
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <list>

#include "tests/faults/conversation.h"
#include "tests/faults/process.h"
#include "tests/support/events.h"

namespace tests {
namespace {

constexpr std::uint8_t kPayload = 0x5A;
constexpr std::size_t kMessageBytes = 1024;
constexpr std::size_t kTargetBytes = 128 << 10;

enum class Kind { kRc, kSrq, kUd };
constexpr std::array kKindNames = {"Rc", "Srq", "Ud"};

struct Card {
  Address address;
  Remote target;
};

// Keeps a receive queue full, and checks that each receive ends once, in order and with its data.
class Inbox {
 public:
  static constexpr u_int32_t kDepth = 1024;

  Inbox(Hca& side, Kind kind)
      : cq(side.create_cq(2 * kDepth)),
        header_(kind == Kind::kUd ? VAPI_GRH_LEN : 0),
        slots_(side.buffer(kSlots * kSlotBytes)) {
    if (kind == Kind::kSrq) srq = side.create_srq(kDepth);
  }

  void fill(const Qp& qp) {
    for (; posted_ < ended_ + kDepth; ++posted_) {
      const Receive request{.id = posted_, .entries = {slots_.entry(offset(posted_), kSlotBytes)}};
      must(srq ? srq->receive(request) : qp.receive(request));
    }
  }

  void collect() {
    for (u_int32_t i = 0; i < kDepth; ++i) {
      const std::optional<VAPI_wc_desc_t> got = cq.poll();
      if (!got) return;
      require(got->id == ended_++, "a receive was skipped or ended twice");
      if (got->status != VAPI_SUCCESS) continue;
      const auto data = slots_.bytes.subspan(offset(got->id) + header_, got->byte_len - header_);
      require(is_all(data, kPayload), "a receive ended without its data");
      std::memset(data.data(), 0, data.size());
      ++messages;
    }
  }

  bool is_flushed() {
    collect();
    return ended_ == posted_;
  }

  const Cq cq;
  std::optional<Srq> srq;
  std::uint64_t messages = 0;

 private:
  // One more than can be posted, so that a receive and its replacement have different buffers.
  static constexpr std::size_t kSlots = kDepth + 1;
  static constexpr std::size_t kSlotBytes = VAPI_GRH_LEN + kMessageBytes;
  static std::size_t offset(std::uint64_t id) { return id % kSlots * kSlotBytes; }

  const std::size_t header_;
  const Region slots_;
  std::uint64_t posted_ = 0;
  std::uint64_t ended_ = 0;
};

Qp create_qp_for(Hca& side, Kind kind, const Inbox& inbox) {
  return side.create_qp({.transport = kind == Kind::kUd ? VAPI_TS_UD : VAPI_TS_RC,
                         .receive_depth = Inbox::kDepth,
                         .srq = inbox.srq},
                        side.create_cq(), inbox.cq);
}

// Posts random requests without ever waiting, and checks that each ends once and in order.
class Talker {
 public:
  Talker(Hca& side, const Qp& qp, Card other, std::uint64_t seed)
      : qp_(qp),
        other_(other),
        source_(side.buffer(kTargetBytes)),
        sink_(side.buffer(kTargetBytes)),
        random_(seed) {
    std::memset(source_.bytes.data(), kPayload, kTargetBytes);
    if (qp.transport == VAPI_TS_UD) {
      destination_ = side.destination(other.address);
    } else {
      qp.connect(other.address);
    }
  }

  void step() {
    if (is_idle() || posted_ - ended_ < 8) must(qp_.send(next_request()));
  }
  bool is_idle() {
    while (const std::optional<VAPI_wc_desc_t> got = qp_.send_cq.poll()) {
      require(got->id == ended_++, "a send was skipped or ended twice");
      require(!failed || got->status != VAPI_SUCCESS, "a send succeeded after one had failed");
      failed = got->status != VAPI_SUCCESS;
    }
    return ended_ == posted_;
  }

  bool failed = false;

 private:
  Send next_request() {
    Send request{.id = posted_++, .remote = other_.target, .to = destination_, .compare_add = 1};
    const std::size_t length = random_.magnitude(17);
    switch (destination_ ? 0 : random_.below(6)) {
      case 3:
        request.opcode = VAPI_RDMA_WRITE;
        request.entries = source_.first(length);
        break;
      case 4:
        request.opcode = VAPI_RDMA_READ;
        request.entries = sink_.first(length);
        break;
      case 5:
        request.opcode = VAPI_ATOMIC_FETCH_AND_ADD;
        request.entries = sink_.first(8);
        break;
      default:
        request.entries = source_.first(1 + length % kMessageBytes);
    }
    return request;
  }

  const Qp qp_;
  const Card other_;
  const Region source_;
  const Region sink_;
  std::optional<Destination> destination_;
  Random random_;
  std::uint64_t posted_ = 0;
  std::uint64_t ended_ = 0;
};

// Talks, registers and connects until SIGTERM.
void be_busy(const Channel& parent, Kind kind, std::uint64_t seed) {
  static volatile std::sig_atomic_t told_to_end = 0;
  std::signal(SIGTERM, [](int) { told_to_end = 1; });
  const auto theirs = parent.receive<Card>();
  Hca side;
  Inbox inbox(side, kind);
  const Qp qp = create_qp_for(side, kind, inbox);
  if (kind == Kind::kUd) qp.connect();
  const Region target = side.buffer(kTargetBytes);
  parent.send(Card{qp.address, target.remote()});

  Talker talker(side, qp, theirs, seed);
  for (Random random(seed); told_to_end == 0;) {
    inbox.collect();
    inbox.fill(qp);
    talker.step();
    if (random.below(16) == 0) must(side.try_region(side.region_request(target.bytes)));
    if (random.below(64) == 0) sched_yield();
    if (random.below(256) == 0) Hca().create_qp().connect(theirs.address);
  }
  // What an interrupted operation has left in this process must not harm the next.
  converse_alone(side);
}

// Owns objects of its own, in another's domain.
struct InDomain : Hca {
  explicit InDomain(VAPI_pd_hndl_t domain) { pd = domain; }
};

// The side that lives on. Its SRQ and its UD QP serve one peer after another.
class Survivor : public Hca {
 public:
  explicit Survivor(Kind kind) : kind_(kind) {
    if (kind == Kind::kRc) return;
    lasting_inbox_.emplace(*this, kind);
    // With a handler to wake, a sender has more steps to die between.
    on_completion(*this, lasting_inbox_->cq);
    if (kind == Kind::kSrq) return;
    lasting_qp_ = create_qp_for(*this, kind, *lasting_inbox_);
    lasting_qp_->connect();
  }

  // One peer's time with the survivor, up to a random moment.
  struct Meeting : InDomain {
    Meeting(Survivor& host, const Peer& peer, Random& random)
        : InDomain(host.pd),
          inbox(host.lasting_inbox_ ? *host.lasting_inbox_ : own_inbox.emplace(*this, host.kind_)),
          qp(host.lasting_qp_ ? *host.lasting_qp_ : create_qp_for(*this, host.kind_, inbox)),
          talker(*this, qp, peer.exchange(Card{qp.address, target.remote()}), random.below(1000)) {
      const auto until =
          std::chrono::steady_clock::now() + std::chrono::microseconds(4 * random.magnitude(13));
      while (std::chrono::steady_clock::now() < until) {
        step();
        if (random.below(64) == 0) sched_yield();
      }
      EXPECT_FALSE(talker.failed);
    }

    void step() {
      inbox.collect();
      inbox.fill(qp);
      must(VAPI_req_comp_notif(hca, inbox.cq.handle, VAPI_NEXT_COMP));
      talker.step();
    }

    std::optional<Inbox> own_inbox;
    Inbox& inbox;
    const Region target = buffer(kTargetBytes);
    const Qp qp;
    Talker talker;
  };

  // The shared queue and the locks of atomics still serve others.
  void expect_to_serve(const Region& target) {
    if (lasting_inbox_) {
      Inbox& inbox = *lasting_inbox_;
      Hca other;
      const Qp to = lasting_qp_ ? *lasting_qp_ : create_qp_for(other, kind_, inbox);
      const Qp sender = other.create_qp({.transport = to.transport});
      sender.connect(to.address);
      if (!lasting_qp_) to.connect(sender.address);
      inbox.collect();
      inbox.fill(to);
      const std::uint64_t before = inbox.messages;
      EXPECT_EQ(perform(sender, {.to = other.destination(to.address)}), VAPI_SUCCESS);
      inbox.collect();
      EXPECT_GT(inbox.messages, before);
    }
    Hca other;
    const Region word = other.register_region(other.region_request(target.bytes));
    EXPECT_EQ(perform(other.connected_pair().first, {.opcode = VAPI_ATOMIC_FETCH_AND_ADD,
                                                     .entries = other.buffer(8).all(),
                                                     .remote = word.remote()}),
              VAPI_SUCCESS);
  }

 private:
  const Kind kind_;
  std::optional<Inbox> lasting_inbox_;
  std::optional<Qp> lasting_qp_;
};

class DyingPeers : public testing::TestWithParam<Kind> {
 protected:
  // Peers are forked in advance, since a fork takes the survivor's pages out of shared memory.
  void for_each_peer(const std::function<void(Survivor&, Peer&)>& round) {
    constexpr int kBatch = 8;
    const Holdings at_first = Holdings::now();
    for (std::uint64_t done = 0; done < repetitions(kBatch, 336) && !HasFailure(); done += kBatch) {
      std::list<Peer> peers;
      for (int i = 0; i < kBatch; ++i) {
        peers.emplace_back([&](const Channel& parent) { be_busy(parent, GetParam(), done + i); });
      }
      Survivor survivor(GetParam());
      for (Peer& peer : peers) round(survivor, peer);
    }
    expect_return_to(at_first);
  }

  static void stop(const Peer& peer) {
    ASSERT_EQ(kill(peer.pid(), SIGSTOP), 0);
    int status = 0;
    ASSERT_EQ(waitpid(peer.pid(), &status, WUNTRACED), peer.pid());
    ASSERT_TRUE(WIFSTOPPED(status));
  }

  static void resume_and_end(Peer& peer) {
    kill(peer.pid(), SIGTERM);
    kill(peer.pid(), SIGCONT);
    EXPECT_TRUE(peer.succeeds());
  }

  Random random_{static_cast<std::uint64_t>(GetParam())};
};

TEST_P(DyingPeers, AKillEndsEveryRequestOnceAndTheNextPeerIsServed) {
  for_each_peer([&](Survivor& survivor, Peer& peer) {
    Survivor::Meeting meeting(survivor, peer, random_);
    kill(peer.pid(), SIGKILL);
    if (GetParam() == Kind::kUd) {
      for (int i = 0; i < 100; ++i) meeting.step();
    } else {
      EXPECT_TRUE(eventually([&] { return meeting.step(), meeting.talker.failed; }));
    }
    EXPECT_TRUE(eventually([&] { return meeting.talker.is_idle(); }));
    if (GetParam() == Kind::kRc) {
      EXPECT_TRUE(eventually([&] { return meeting.inbox.is_flushed(); }));
    }
    peer.kill();
    survivor.expect_to_serve(meeting.target);
  });
}

TEST_P(DyingPeers, AStoppedPeerHoldsUpNoCallAndWritesNothingOnceItsKeyIsGone) {
  for_each_peer([&](Survivor& survivor, Peer& peer) {
    Survivor::Meeting meeting(survivor, peer, random_);
    stop(peer);
    for (int i = 0; i < 20; ++i) meeting.step();
    ASSERT_OK(VAPI_deregister_mr(meeting.hca, meeting.target.handle));
    std::memset(meeting.target.bytes.data(), 0, kTargetBytes);
    resume_and_end(peer);
    EXPECT_TRUE(is_all(meeting.target.bytes, 0));
    EXPECT_TRUE(eventually([&] { return meeting.talker.is_idle(); }));
    survivor.expect_to_serve(meeting.target);
  });
}

TEST_P(DyingPeers, AStoppedPeerWakesUnharmedAfterTheDeviceHasBeenClosed) {
  for (std::uint64_t round = 0; round < repetitions(8, 336) && !HasFailure(); ++round) {
    Peer peer([&](const Channel& parent) { be_busy(parent, GetParam(), round); });
    {
      Survivor survivor(GetParam());
      const Survivor::Meeting meeting(survivor, peer, random_);
      stop(peer);
    }
    resume_and_end(peer);
  }
}

INSTANTIATE_TEST_SUITE_P(, DyingPeers, testing::Values(Kind::kRc, Kind::kSrq, Kind::kUd),
                         [](const auto& each) { return kKindNames[static_cast<int>(each.param)]; });

}  // namespace
}  // namespace tests
