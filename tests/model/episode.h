// One seeded sequence of random calls, made on the library and on the reference model together.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "tests/model/reference.h"
#include "tests/support/hca.h"

namespace tests::model {

class Episode {
 public:
  // No queue is deeper than `deepest`, and about `requests` are made in all.
  Episode(std::uint64_t seed, u_int32_t deepest, u_int32_t requests);

  // Throws at the first disagreement. Returns the number of calls that were checked.
  std::uint64_t run();

 private:
  struct Side {
    Qp qp;
    End model;
  };
  struct Link {
    Side a, b;
    Side& peer_of(const Side& side) { return &side == &a ? b : a; }
  };
  struct WatchedCq {
    Cq cq;
    const std::atomic<int>* calls;
    int arms = 0;
    std::optional<int> calls_when_armed = {};
  };

  u_int32_t below(u_int32_t bound) { return random_() % bound; }
  bool one_in(u_int32_t chances) { return below(chances) == 0; }
  u_int32_t any_depth();
  u_int32_t burst(u_int32_t depth);
  bool has_ids_left() const { return next_id_ < requests_; }

  Side make_side();
  Link make_link();
  void connect(Link& link);
  void step();

  VAPI_sg_lst_entry_t target_of(VAPI_wr_id_t id, u_int32_t length) const;
  Send make_send(Request& request);
  bool check_room(Room room, VAPI_ret_t result, VAPI_ret_t when_full = VAPI_E2BIG_WR_NUM);
  bool post_sends(Link& link, Side& side, u_int32_t count, u_int32_t signal_every);
  bool post_receives(Link& link, Side& side, u_int32_t count, u_int32_t signal_every);
  bool post_shared_receive();

  std::size_t due(const Cq& cq);
  bool has_landed(const Transfer& transfer) const;
  void accept(const Cq& cq, const VAPI_wc_desc_t& completion);
  bool poll(const Cq& cq);
  void drain();
  void peek(const Cq& cq);
  void arm(WatchedCq& watched);
  void settle();

  void toggle_draining(Link& link, Side& side);
  void fail(Link& link, Side& side);
  void resolve_flush(Link& link);
  void start_over(Link& link);

  std::mt19937_64 random_;
  const u_int32_t deepest_;
  const u_int32_t requests_;
  VAPI_wr_id_t next_id_ = 1;
  std::uint64_t calls_ = 0;

  Hca hca_;
  Region sources_;  // Eight bytes for each request id,
  Region targets_;  // and room for as many.
  std::vector<WatchedCq> cqs_;
  std::optional<Srq> srq_;
  SharedQueue shared_;
  std::vector<Link> links_;
};

}  // namespace tests::model
