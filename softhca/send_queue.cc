#include "softhca/send_queue.h"

#include <span>

#include "base/barrier.h"
#include "softhca/express.h"
#include "softhca/port.h"
#include "softhca/receive_queue.h"
#include "softhca/region.h"

namespace softhca {
namespace {

using namespace std::chrono_literals;

// A receive is often only moments away, and waiting in the queue costs a wake-up.
constexpr unsigned kSpinsBeforeWaiting = 64;
constexpr size_t kMaxDatagramRoutes = 4096;
constexpr uint32_t kUseOwnQkey = 1U << 31;

uint32_t opcodes_of(ibv_qp_type type, const Model& model) {
  uint32_t opcodes = 1U << IBV_WR_SEND | 1U << IBV_WR_SEND_WITH_IMM;
  if (type == IBV_QPT_UD) return opcodes;
  opcodes |= 1U << IBV_WR_RDMA_WRITE | 1U << IBV_WR_RDMA_WRITE_WITH_IMM | 1U << IBV_WR_BIND_MW;
  if (type == IBV_QPT_UC) return opcodes;
  if (model.has_atomics)
    opcodes |= 1U << IBV_WR_ATOMIC_CMP_AND_SWP | 1U << IBV_WR_ATOMIC_FETCH_AND_ADD;
  return opcodes | 1U << IBV_WR_RDMA_READ;
}

// Gather entries and inline data share a request's room, and a NIC reports all that it has.
ibv_qp_cap grant(const Model& model, ibv_qp_cap& cap) {
  constexpr uint32_t kInlineHeader = 4;
  require(cap.max_send_sge <= model.max_sge && cap.max_inline_data <= model.max_inline);
  cap.max_send_sge = std::max(cap.max_send_sge, 1U);
  const uint32_t payload =
      std::max<uint32_t>(cap.max_send_sge * sizeof(ibv_sge), cap.max_inline_data + kInlineHeader);
  const uint32_t bytes = (model.send_overhead + payload + model.send_block - 1) & -model.send_block;
  cap.max_inline_data = std::min(bytes - model.send_overhead - kInlineHeader, model.max_inline);
  cap.max_send_wr =
      granted_depth(cap.max_send_wr, std::min(model.max_wr, model.send_queue_bytes / bytes));
  return cap;
}

std::span<const ibv_sge> buffers_of(const ibv_send_wr& request) {
  return {request.sg_list, static_cast<size_t>(request.num_sge)};
}

uint64_t length_of(const ibv_send_wr& request) {
  uint64_t length = 0;
  for (const ibv_sge& buffer : buffers_of(request)) length += buffer.length;
  return length;
}

bool is_inline(const ibv_send_wr& request) {
  return (request.send_flags & IBV_SEND_INLINE) != 0 && request.opcode < IBV_WR_RDMA_READ;
}

bool is_local_failure(Outcome outcome) {
  return outcome == failure(IBV_WC_LOC_PROT_ERR) || outcome == failure(IBV_WC_LOC_LEN_ERR) ||
         outcome == failure(IBV_WC_GENERAL_ERR);
}

// The codes count up in a 1, 1.5, 2 pattern from 10 microseconds, and 0 is the longest.
std::chrono::microseconds rnr_delay(uint32_t code) {
  const uint32_t step = code == 0 ? 32 : code;
  return step == 1 ? 10us : (step % 2 == 0 ? 10us : 15us) * (1U << step / 2);
}

}  // namespace

SendQueue::SendQueue(Pd& pd, Cq& cq, ibv_qp_init_attr& init, const ibv_qp_attr& attributes)
    : pd_(pd),
      cq_(cq),
      attributes_(attributes),
      limits_(grant(pd.model(), init.cap)),
      mask_(std::bit_ceil(limits_.max_send_wr) - 1),
      opcodes_(opcodes_of(init.qp_type, pd.model())),
      always_flags_(init.sq_sig_all != 0 ? IBV_SEND_SIGNALED : 0),
      records_(std::make_unique_for_overwrite<Record[]>(mask_ + 1)),
      poster_{.arena = &pd.node().arena(),
              .forecast = &forecast_,
              .pd = pd.handle,
              .credentials = {0, init.qp_type, 0}} {}

void SendQueue::identify(uint32_t qpn, SharedQp& shared) {
  poster_.credentials.qpn = qpn;
  poster_.activity = &shared.activity;
}

void SendQueue::connect(std::shared_ptr<Peer> peer) {
  route_ = {.qpn = attributes_.dest_qp_num, .peer = std::move(peer)};
  // Only to learn which QP has that number now. The PSN is not known yet.
  route_.bind(poster_.credentials);
  route_.target = nullptr;
}

void SendQueue::forget(const Peer& peer) {
  if (route_.peer.get() == &peer) route_.clear();
  std::erase_if(datagram_routes_,
                [&](const auto& each) { return each.second.peer.get() == &peer; });
}

inline int SendQueue::check(const ibv_send_wr& request, ibv_qp_state state) const {
  if (state < IBV_QPS_RTS || static_cast<uint32_t>(request.num_sge) > limits_.max_send_sge ||
      (is_inline(request) && length_of(request) > limits_.max_inline_data)) [[unlikely]] {
    return pd_.model().bad_send_error;
  }
  const uint32_t opcode = request.opcode;
  if (opcode > IBV_WR_BIND_MW || (opcodes_ >> opcode & 1) == 0) [[unlikely]]
    return EINVAL;
  if (is_datagram() && request.wr.ud.ah == nullptr) [[unlikely]]
    return EINVAL;
  return posted_ - retired_.load(std::memory_order_acquire) < limits_.max_send_wr ? 0 : ENOMEM;
}

// What the adapter itself would not send.
inline Outcome SendQueue::refusal_of(const ibv_send_wr& request) const {
  const Model& model = pd_.model();
  if (request.opcode == IBV_WR_RDMA_READ &&
      (static_cast<uint32_t>(request.num_sge) > model.max_read_sge ||
       (model.empty_read_fails && length_of(request) == 0))) {
    return failure(IBV_WC_LOC_QP_OP_ERR);
  }
  if (is_datagram() && length_of(request) > bytes_in(model.mtu)) return failure(IBV_WC_LOC_LEN_ERR);
  return Outcome::kDone;
}

int SendQueue::post(const ibv_send_wr& request, ibv_qp_state state) {
  if (const int error = check(request, state)) [[unlikely]]
    return error;
  Outcome outcome = Outcome::kUnbound;
  const bool may_leave = state == IBV_QPS_RTS && waiting_.empty();
  if (may_leave) [[likely]]
    outcome = deliver_express(poster_, route_, request);
  if (outcome == Outcome::kUnbound) [[unlikely]]
    outcome = first_attempt(request, may_leave);
  if (outcome != Outcome::kDone) [[unlikely]]
    return enqueue(request, outcome, state);
  ++posted_;
  finish(request);
  return 0;
}

Outcome SendQueue::first_attempt(const ibv_send_wr& request, bool may_leave) {
  if (const Outcome refusal = refusal_of(request); refusal != Outcome::kDone) return refusal;
  if (!may_leave || request.opcode == IBV_WR_BIND_MW) return Outcome::kBusy;
  if (!is_datagram()) return attempt(route_, request, nullptr);
  const auto& [address, qpn, qkey] = request.wr.ud;
  if (qpn == kMulticastQpn) return Outcome::kBusy;
  return send_datagram(qpn, request, static_cast<AddressHandle*>(address)->heading());
}

Outcome SendQueue::attempt(Route& route, const ibv_send_wr& request, const Heading* heading) {
  for (unsigned spins = 0;; ++spins) {
    Outcome outcome = deliver(poster_, route, request, heading);
    if (outcome == Outcome::kDone) [[likely]]
      return outcome;
    outcome = prepare_again(route, outcome);
    if (outcome == Outcome::kDisturbed) continue;

    const bool is_passing = outcome == Outcome::kBusy || outcome == Outcome::kConnecting;
    if (!is_reliable() && !is_passing && !is_local_failure(outcome))
      return Outcome::kDone;  // Dropped.
    const bool may_clear_soon = outcome == Outcome::kBusy || outcome == Outcome::kNoReceive;
    if (!may_clear_soon || has_waiting() || spins >= kSpinsBeforeWaiting) return outcome;
    base::spin_pause();
  }
}

// Takes the step that an outcome asks for. Gives kDisturbed if the next attempt may follow at once.
Outcome SendQueue::prepare_again(Route& route, Outcome outcome) {
  if (outcome != Outcome::kUnbound && outcome != Outcome::kUnmapped) return outcome;
  const int error = as_verb([&] {
    if (outcome == Outcome::kUnmapped) {
      route.peer->map(route.unmapped_extent);
      outcome = Outcome::kDone;
      return;
    }
    if (is_datagram()) route.peer = pd_.node().fabric().connect(slot_of(route.qpn));
    outcome = route.bind(poster_.credentials);
    if (outcome == Outcome::kDone && !is_datagram() && route.target->state == IBV_QPS_RTR &&
        !route.target->reached_in_rtr.exchange(true)) {
      route.peer->ring();
    }
  });
  if (error != 0) return failure(IBV_WC_GENERAL_ERR);
  return outcome == Outcome::kDone ? Outcome::kDisturbed : outcome;
}

Outcome SendQueue::send_datagram(uint32_t qpn, ibv_send_wr request, const Heading& heading) try {
  if ((request.wr.ud.remote_qkey & kUseOwnQkey) != 0) request.wr.ud.remote_qkey = attributes_.qkey;
  if (datagram_routes_.size() > kMaxDatagramRoutes) datagram_routes_.clear();
  Route& route = datagram_routes_[qpn & kMulticastQpn];
  route.qpn = qpn & kMulticastQpn;
  // Its number may have passed to another process before this node has heard of the death.
  if (route.target != nullptr && !route.header->alive()) route.clear();
  return attempt(route, request, &heading);
} catch (const std::bad_alloc&) {
  return failure(IBV_WC_GENERAL_ERR);
}

Outcome SendQueue::attempt(Waiting& waiting) {
  if (is_final(waiting.outcome)) return waiting.outcome;
  if (!is_datagram()) return attempt(route_, waiting.request, nullptr);
  for (; !waiting.recipients.empty(); waiting.recipients.pop_back()) {
    Outcome outcome = send_datagram(waiting.recipients.back(), waiting.request, waiting.heading);
    if (!is_final(outcome)) outcome = after_delay(outcome);
    if (outcome != Outcome::kDone) return outcome;
  }
  return Outcome::kDone;
}

int SendQueue::enqueue(const ibv_send_wr& request, Outcome outcome, ibv_qp_state state) {
  return as_verb([&] {
    Waiting copy;
    copy.request = request;
    copy.outcome = outcome;
    if (is_inline(request)) {
      for (const ibv_sge& buffer : buffers_of(request)) {
        const char* const data = reinterpret_cast<const char*>(buffer.addr);
        copy.inline_data.insert(copy.inline_data.end(), data, data + buffer.length);
      }
      copy.buffers = {{reinterpret_cast<uintptr_t>(copy.inline_data.data()),
                       static_cast<uint32_t>(copy.inline_data.size()), 0}};
    } else {
      copy.buffers.assign(request.sg_list, request.sg_list + request.num_sge);
    }
    copy.request.sg_list = copy.buffers.data();
    copy.request.num_sge = copy.buffers.size();
    if (is_datagram()) {
      copy.heading = static_cast<AddressHandle*>(request.wr.ud.ah)->heading();
      const uint32_t qpn = request.wr.ud.remote_qpn;
      copy.recipients =
          qpn == kMulticastQpn ? members_of(copy.heading.destination) : std::vector{qpn};
    }
    Waiting& queued = waiting_.emplace_back(std::move(copy));
    ++posted_;

    // The window and the region may not outlast this call, so only the completion waits its turn.
    if (request.opcode == IBV_WR_BIND_MW && (state == IBV_QPS_RTS || state == IBV_QPS_SQD)) {
      const auto& [window, key, binding] = request.bind_mw;
      const bool bound = window != nullptr && static_cast<Window*>(window)->bind(pd_, key, binding);
      queued.outcome = bound ? Outcome::kDone : failure(IBV_WC_MW_BIND_ERR);
    }
    if (state == IBV_QPS_RTS) drain();
  });
}

bool SendQueue::drain() {
  const uint32_t before = finished_;
  while (has_started() && !has_failed()) {
    Outcome outcome = attempt(waiting_.front());
    if (!is_final(outcome)) outcome = after_delay(outcome);
    if (!is_final(outcome)) break;
    delay_reason_ = Outcome::kDone;
    failure_ = static_cast<ibv_wc_status>(outcome);
    if (has_failed()) break;
    finish(waiting_.front().request);
    waiting_.pop_front();
  }
  return finished_ != before;
}

// Budgets are kept as time, since attempts come whenever the program or the node's thread has some.
Outcome SendQueue::after_delay(Outcome reason) {
  const Clock::time_point now = Clock::now();
  if (std::exchange(delay_reason_, reason) != reason) delayed_since_ = now;
  if (now - delayed_since_ < patience_with(reason)) return reason;
  delay_reason_ = Outcome::kDone;
  if (!is_reliable()) return Outcome::kDone;
  return failure(reason == Outcome::kNoReceive ? IBV_WC_RNR_RETRY_EXC_ERR : IBV_WC_RETRY_EXC_ERR);
}

SendQueue::Clock::duration SendQueue::patience_with(Outcome reason) const {
  constexpr Clock::duration kForever = Clock::duration::max();
  // A stopped receiver must not hold up the datagrams for others.
  if (is_datagram()) return 2s;
  switch (reason) {
    case Outcome::kNoReceive:
      return attributes_.rnr_retry == 7 ? kForever
                                        : attributes_.rnr_retry * rnr_delay(route_.terms.rnr_timer);
    case Outcome::kNoAnswer:
      return attributes_.timeout == 0
                 ? kForever
                 : (attributes_.retry_cnt + 1) * (4096ns * (1L << attributes_.timeout));
    default:
      return kForever;  // The peer lives, and a NIC would not have needed its help.
  }
}

inline void SendQueue::finish(const ibv_send_wr& request) {
  const uint32_t index = finished_++ & mask_;
  if (((request.send_flags | always_flags_) & IBV_SEND_SIGNALED) == 0) return;
  static constexpr std::array<uint8_t, IBV_WR_BIND_MW + 1> kOpcodes = {
      IBV_WC_RDMA_WRITE, IBV_WC_RDMA_WRITE, IBV_WC_SEND,      IBV_WC_SEND,   IBV_WC_RDMA_READ,
      IBV_WC_COMP_SWAP,  IBV_WC_FETCH_ADD,  IBV_WC_LOCAL_INV, IBV_WC_BIND_MW};
  records_[index].wr_id = request.wr_id;
  __atomic_store_n(&records_[index].end, finished_, __ATOMIC_RELEASE);
  cq_.add({Completion::kSent,
           Completion::kGood,
           poster_.credentials.qpn,
           {index},
           static_cast<uint32_t>(length_of(request)),
           kOpcodes[request.opcode]});
}

void SendQueue::flush() {
  cq_.settle([this] {
    ibv_wc_status status = has_failed() ? failure_ : IBV_WC_WR_FLUSH_ERR;
    for (const Waiting& waiting : waiting_) {
      cq_.add_error(poster_.credentials.qpn, waiting.request.wr_id,
                    std::exchange(status, IBV_WC_WR_FLUSH_ERR));
    }
  });
  discard_waiting();
}

void SendQueue::reset() {
  cq_.settle([this] { cq_.remove_all_of(poster_.credentials.qpn); });
  discard_waiting();
  route_ = {};
  datagram_routes_.clear();
}

void SendQueue::discard_waiting() {
  waiting_.clear();
  paused_at_.reset();
  failure_ = IBV_WC_SUCCESS;
  delay_reason_ = Outcome::kDone;
  retired_ = finished_ = posted_;
}

}  // namespace softhca
