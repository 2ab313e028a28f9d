#include "tests/model/episode.h"

#include <algorithm>
#include <stdexcept>

#include "tests/support/events.h"

namespace tests::model {
namespace {

constexpr u_int32_t kSlot = 8;
constexpr u_int32_t kSpareIds = 64;  // For the step during which the ids run out.

}  // namespace

Episode::Episode(std::uint64_t seed, u_int32_t deepest, u_int32_t requests)
    : random_(seed),
      deepest_(deepest),
      requests_(requests),
      sources_(hca_.filled_buffer((requests + kSpareIds) * kSlot, seed)),
      targets_(hca_.buffer((requests + kSpareIds) * kSlot)) {
  for (u_int32_t count = 1 + below(3); count > 0; --count) {
    const Cq cq = hca_.create_cq(requests + kSpareIds);
    cqs_.push_back({cq, &on_completion(hca_, cq)});
  }
  if (one_in(2) && !hca_.refuses_srq()) {
    srq_ = hca_.create_srq(any_depth());
    shared_.depth = srq_->granted.max_outs_wr;
  }
  for (u_int32_t count = 1 + below(3); count > 0; --count) links_.push_back(make_link());
}

u_int32_t Episode::any_depth() {
  return one_in(2) ? deepest_ - below(deepest_ / 2) : 2 + below(std::min(deepest_ - 1, 20U));
}

// Mostly a few, and now and then enough to fill a queue.
u_int32_t Episode::burst(u_int32_t depth) { return one_in(12) ? depth + 2 : 1 + below(4); }

Episode::Side Episode::make_side() {
  const QpShape shape{.send_depth = any_depth(),
                      .receive_depth = any_depth(),
                      .srq = one_in(2) ? srq_ : std::nullopt};
  const Cq& send_cq = cqs_[below(cqs_.size())].cq;
  const Qp qp = hca_.create_qp(shape, send_cq, cqs_[below(cqs_.size())].cq);
  return {qp, End(qp.cap, shape.srq ? &shared_ : nullptr)};
}

Episode::Link Episode::make_link() {
  Link link{make_side(), make_side()};
  connect(link);
  return link;
}

void Episode::connect(Link& link) {
  const VAPI_psn_t psn = below(IB_PSN_MAX);  // Keeps out the packets of an earlier connection.
  for (const VAPI_qp_state_t state : {VAPI_INIT, VAPI_RTR, VAPI_RTS}) {
    for (const Side* side : {&link.a, &link.b}) {
      Transition step = transition(VAPI_TS_RC, state, link.peer_of(*side).qp.address);
      step.attr.sq_psn = step.attr.rq_psn = psn;
      must(side->qp.modify(step));
    }
  }
}

std::uint64_t Episode::run() {
  while (has_ids_left()) step();
  settle();
  drain();
  for (const WatchedCq& watched : cqs_) require(!watched.cq.poll(), "a completion was left over");
  return calls_;
}

void Episode::step() {
  Link& link = links_[below(links_.size())];
  Side& side = one_in(2) ? link.a : link.b;
  WatchedCq& watched = cqs_[below(cqs_.size())];
  const u_int32_t signal_every = one_in(2) ? 2 : one_in(2) ? 1 : 200;
  const u_int32_t list = one_in(4) ? 2 + below(3) : 1;
  const u_int32_t choice = below(200);
  if (choice < 60) {
    for (u_int32_t n = burst(side.model.sends.depth()); n > 0 && has_ids_left(); --n) {
      if (!post_sends(link, side, list, signal_every)) break;
    }
  } else if (choice < 110) {
    const bool shared = side.model.srq != nullptr;
    for (u_int32_t n = burst(shared ? shared_.depth : side.model.receives.depth());
         n > 0 && has_ids_left(); --n) {
      if (!(shared ? post_shared_receive() : post_receives(link, side, list, signal_every))) break;
    }
  } else if (choice < 170) {
    for (u_int32_t n = burst(deepest_); n > 0 && poll(watched.cq);) --n;
  } else if (choice < 180) {
    peek(watched.cq);
  } else if (choice < 188) {
    arm(watched);
  } else if (choice < 192) {
    settle();
  } else if (choice < 195 || side.model.draining) {
    toggle_draining(link, side);
  } else if (choice < 198 && !side.model.sends.failed()) {
    fail(link, side);
  } else {
    start_over(link);
  }
}

VAPI_sg_lst_entry_t Episode::target_of(VAPI_wr_id_t id, u_int32_t length) const {
  return targets_.entry(id * kSlot, length);
}

Send Episode::make_send(Request& request) {
  request.id = next_id_++;
  request.length = 1 + below(kSlot);
  const bool reads = request.opcode == VAPI_RDMA_READ;
  return {.id = request.id,
          .opcode = request.opcode,
          .entries = {reads ? target_of(request.id, request.length)
                            : sources_.entry(request.id * kSlot, request.length)},
          .remote = (reads ? sources_ : targets_).remote(request.id * kSlot),
          .immediate = static_cast<VAPI_imm_data_t>(request.id),
          .signalled = request.signalled,
          // Soft-RoCE never retries a fenced send once a read has been posted behind it.
          .fence = one_in(8) && !on_device("rxe")};
}

// Whether the post went in.
bool Episode::check_room(Room room, VAPI_ret_t result, VAPI_ret_t when_full) {
  ++calls_;
  if (result != when_full) must(result);
  require(room != (result == VAPI_OK ? Room::kNo : Room::kYes),
          result == VAPI_OK ? "a full queue took more" : "a queue with room was full");
  return result == VAPI_OK;
}

bool Episode::post_sends(Link& link, Side& side, u_int32_t count, u_int32_t signal_every) {
  End& peer = link.peer_of(side).model;
  // Which of two waiting senders an SRQ serves first is not promised, so none is made to wait.
  const bool claims = peer.srq != nullptr && !side.model.sends.failed();
  u_int32_t claimed = 0;
  std::vector<Request> requests(count);
  std::vector<Send> sends;
  for (Request& request : requests) {
    request.opcode = static_cast<VAPI_wr_opcode_t>(below(VAPI_RDMA_READ + 1));
    if (claims && takes_a_receive(request.opcode)) {
      if (claimed < shared_.unclaimed && !side.model.draining) {
        ++claimed;
      } else {
        request.opcode = VAPI_RDMA_WRITE;
      }
    }
    request.signalled = one_in(signal_every);
    sends.push_back(make_send(request));
  }
  const bool inlined = sends[0].opcode != VAPI_RDMA_READ && one_in(3);
  const VAPI_ret_t result = count > 1 ? side.qp.send_list(sends)
                            : inlined ? side.qp.send_inline(sends[0])
                                      : side.qp.send(sends[0]);
  if (!check_room(side.model.sends.room_for(count), result)) return false;
  shared_.unclaimed -= claimed;
  for (const Request& request : requests) side.model.sends.post(request);
  side.model.run(peer);
  return true;
}

bool Episode::post_receives(Link& link, Side& side, u_int32_t count, u_int32_t signal_every) {
  std::vector<Receive> receives(count);
  for (Receive& receive : receives) {
    const VAPI_wr_id_t id = next_id_++;
    receive = {id, {target_of(id, kSlot)}, one_in(signal_every)};
  }
  const VAPI_ret_t result =
      count > 1 ? side.qp.receive_list(receives) : side.qp.receive(receives[0]);
  if (!check_room(side.model.receives.room_for(count), result)) return false;
  for (const Receive& receive : receives)
    side.model.receives.post({.id = receive.id, .signalled = receive.signalled});
  link.peer_of(side).model.run(side.model);
  return true;
}

bool Episode::post_shared_receive() {
  const VAPI_wr_id_t id = next_id_++;
  const Room room = shared_.outstanding < shared_.depth ? Room::kYes : Room::kNo;
  if (!check_room(room, srq_->receive({id, {target_of(id, kSlot)}}), VAPI_EAGAIN)) return false;
  ++shared_.outstanding;
  ++shared_.unclaimed;
  shared_.unseen.insert(id);
  return true;
}

std::size_t Episode::due(const Cq& cq) {
  std::size_t count = 0;
  for (const Link& link : links_) {
    for (const Side* side : {&link.a, &link.b}) {
      if (side->qp.send_cq.handle == cq.handle) count += side->model.sends.due();
      if (side->qp.receive_cq.handle == cq.handle) count += side->model.receives.due();
    }
  }
  return count;
}

bool Episode::has_landed(const Transfer& transfer) const {
  for (u_int32_t i = 0; i < kSlot; ++i) {
    const std::uint8_t expected =
        i < transfer.length ? sources_.bytes[transfer.from * kSlot + i] : 0;
    if (targets_.watch(transfer.to * kSlot + i) != expected) return false;
  }
  return true;
}

void Episode::accept(const Cq& cq, const VAPI_wc_desc_t& completion) {
  for (Link& link : links_) {
    for (Side* side : {&link.a, &link.b}) {
      if (side->qp.address.qp != completion.local_qp_num) continue;
      const bool sent = completion.opcode < VAPI_CQE_RQ_SEND_DATA;
      require((sent ? side->qp.send_cq : side->qp.receive_cq).handle == cq.handle,
              "a completion came to the wrong CQ");
      for (const Transfer& transfer : side->model.accept(completion)) {
        require(has_landed(transfer), "a completion came before its data");
      }
      return;
    }
  }
  require(false, "a completion came from a QP that is gone");
}

bool Episode::poll(const Cq& cq) {
  ++calls_;
  const auto completion = cq.poll();
  if (!completion) return false;
  try {
    accept(cq, *completion);
  } catch (const std::runtime_error&) {
    ADD_FAILURE() << "request " << completion->id << " of QP " << completion->local_qp_num << ": "
                  << VAPI_cqe_opcode_sym(completion->opcode) << ", "
                  << VAPI_wc_status_sym(completion->status);
    throw;
  }
  return true;
}

void Episode::drain() {
  for (const WatchedCq& watched : cqs_) {
    while (due(watched.cq) > 0)
      require(eventually([&] { return poll(watched.cq); }), "a completion never came");
  }
}

void Episode::peek(const Cq& cq) {
  ++calls_;
  if (EVAPI_peek_cq(cq.hca, cq.handle, due(cq) + 1) == VAPI_CQ_EMPTY) return;
  while (poll(cq)) continue;  // Names the surplus completion, if there is one.
  require(false, "a peek counted too many");
}

void Episode::arm(WatchedCq& watched) {
  ++calls_;
  require(*watched.calls <= watched.arms++, "a handler ran more often than it was armed");
  watched.calls_when_armed = *watched.calls;
  must(VAPI_req_comp_notif(watched.cq.hca, watched.cq.handle, VAPI_NEXT_COMP));
}

// Waits until the device has caught up with the model, and takes no completion.
void Episode::settle() {
  for (const Link& link : links_) {
    for (const Side* side : {&link.a, &link.b}) {
      const auto& last = side->model.last_transfer;
      require(!last || eventually([&] { return has_landed(*last); }), "data never landed");
    }
  }
  for (WatchedCq& watched : cqs_) {
    if (due(watched.cq) == 0) continue;
    watched.cq.await(due(watched.cq));
    const auto armed = std::exchange(watched.calls_when_armed, std::nullopt);
    require(!armed || eventually([&] { return *watched.calls > *armed; }),
            "an armed CQ did not call its handler");
  }
}

void Episode::toggle_draining(Link& link, Side& side) {
  End& end = side.model;
  // How much of a backlog still leaves in SQD is not promised.
  if (end.sends.failed() || (!end.draining && end.sends.next_to_do() != nullptr)) return;
  settle();
  end.draining = !end.draining;
  must(side.qp.modify(
      {transition(VAPI_TS_RC, end.draining ? VAPI_SQD : VAPI_RTS).attr, QP_ATTR_QP_STATE}));
  end.run(link.peer_of(side).model);
}

// Fails one side, by a transition or by a write with a bad key, and then the other.
void Episode::fail(Link& link, Side& side) {
  settle();
  Queue& sends = side.model.sends;
  if (one_in(2) && sends.next_to_do() == nullptr && sends.room_for(1) == Room::kYes) {
    Request request{
        .opcode = VAPI_RDMA_WRITE, .signalled = one_in(2), .failure = VAPI_REM_ACCESS_ERR};
    Send write = make_send(request);
    write.remote.address = address_of(targets_.bytes.data()) + targets_.bytes.size();
    must(side.qp.send(write));
    sends.post(request);
    require(eventually([&] { return side.qp.state() == VAPI_ERR; }),
            "a failed request left its QP working");
  } else {
    must(side.qp.move_to(VAPI_ERR));
  }
  must(link.peer_of(side).qp.move_to(VAPI_ERR));
  for (Side* failed : {&link.a, &link.b}) {
    failed->model.sends.fail();
    failed->model.receives.fail();
  }
  resolve_flush(link);
}

// Counting completions needs certainty, so a request that must be flushed follows any that may be.
void Episode::resolve_flush(Link& link) {
  for (Side* side : {&link.a, &link.b}) {
    for (const Queue* queue : {&side->model.sends, &side->model.receives}) {
      if (!queue->is_uncertain()) continue;
      drain();
      const auto post =
          queue == &side->model.sends ? &Episode::post_sends : &Episode::post_receives;
      const Cq& cq = queue == &side->model.sends ? side->qp.send_cq : side->qp.receive_cq;
      const VAPI_wr_id_t id = next_id_;
      require(eventually([&] {
                next_id_ = id;
                poll(cq);
                return (this->*post)(link, *side, 1, 1);
              }),
              "a flushed queue stayed full");
      drain();
    }
  }
}

// Resets both sides and connects them again, or replaces them.
void Episode::start_over(Link& link) {
  settle();
  const bool replace = one_in(2);
  for (Side* side : {&link.a, &link.b}) {
    must(replace ? VAPI_destroy_qp(hca_.hca, side->qp.handle) : side->qp.move_to(VAPI_RESET));
    if (side->model.srq != nullptr) shared_.outstanding -= side->model.receives.due();
    side->model = End(side->qp.cap, side->model.srq);
  }
  if (replace) {
    link = make_link();
  } else {
    connect(link);
  }
}

}  // namespace tests::model
