#include "softhca/delivery.h"

#include "softhca/operation.h"
#include "softhca/shared_mutex.h"

namespace softhca {
namespace {

// As on a NIC, a bad request ends the connection at both ends; on UC it is only dropped.
[[gnu::cold]] Outcome refuse(const Route& route, Fault fault, ibv_wc_status status) {
  if (route.terms.type != IBV_QPT_RC && fault != Fault::kBadReceive) return failure(status);
  // A sender that was stopped may wake to find the QP reset and connected to another.
  if (route.target->gate != route.gate) return failure(status);
  route.target->fault = fault;
  uint64_t open = route.gate;
  route.target->gate.compare_exchange_strong(open, open + 1);
  route.peer->ring();
  return failure(status);
}

class Delivery {
 public:
  Delivery(const Poster& poster, Route& route, const ibv_send_wr& request, const Heading* heading)
      : operation_(poster, route),
        poster_(poster),
        route_(route),
        request_(request),
        heading_(heading) {}

  Outcome run() {
    const ibv_wr_opcode opcode = request_.opcode;
    if (heading_ != nullptr && heading_->has_grh)
      operation_.include(&heading_->grh, sizeof(ibv_grh));
    const uint32_t header = operation_.length();
    if (!gather(opcode >= IBV_WR_RDMA_READ)) return failure(IBV_WC_LOC_PROT_ERR);
    if (operation_.length() > kMaxMessage) return failure(IBV_WC_LOC_LEN_ERR);
    length_ = operation_.length() - header;

    if (const Outcome outcome = operation_.mark().enter(route_); outcome != Outcome::kDone)
      return outcome;
    switch (opcode) {
      case IBV_WR_RDMA_WRITE:
        return write_or_read(Direction::kToPeer, IBV_ACCESS_REMOTE_WRITE);
      case IBV_WR_RDMA_READ:
        return write_or_read(Direction::kFromPeer, IBV_ACCESS_REMOTE_READ);
      case IBV_WR_ATOMIC_CMP_AND_SWP:
      case IBV_WR_ATOMIC_FETCH_AND_ADD:
        return atomic();
      default:
        return route_.receives->has_many_senders ? send_in_turn() : send();
    }
  }

 private:
  bool gather(bool is_written) {
    const bool is_inline = (request_.send_flags & IBV_SEND_INLINE) != 0 && !is_written;
    for (const ibv_sge& buffer : std::span(request_.sg_list, request_.num_sge)) {
      if (is_inline) {
        operation_.include(reinterpret_cast<void*>(buffer.addr), buffer.length);
      } else if (!operation_.gather(buffer, is_written ? IBV_ACCESS_LOCAL_WRITE : 0)) {
        return false;
      }
    }
    return true;
  }

  Outcome reach(uint64_t address, uint32_t key, uint32_t right) {
    if (right != IBV_ACCESS_REMOTE_WRITE && route_.terms.read_depth == 0) {
      return refuse(route_, Fault::kInvalidRequest, IBV_WC_REM_INV_REQ_ERR);
    }
    const bool allowed =
        (route_.terms.access & right) != 0 &&
        (length_ == 0 ||
         operation_.reach({{address, length_, key}, route_.terms.pd, right | SharedKey::kRemoteUse},
                          0, length_));
    if (!allowed) return refuse(route_, Fault::kAccessViolation, IBV_WC_REM_ACCESS_ERR);
    return operation_.commit();
  }

  Outcome write_or_read(Direction direction, uint32_t right) {
    const Outcome outcome = reach(request_.wr.rdma.remote_addr, request_.wr.rdma.rkey, right);
    if (outcome != Outcome::kDone) return outcome;
    const int error = operation_.copy(direction);
    return error == 0 ? Outcome::kDone : after_failed_copy(route_, error);
  }

  // Kernel copy cannot be atomic, and a word may be reached both ways at once, so all take a lock.
  Outcome atomic() {
    const auto& operands = request_.wr.atomic;
    uint64_t original = 0;
    if (length_ != sizeof original) return failure(IBV_WC_LOC_LEN_ERR);
    if (operands.remote_addr % sizeof original != 0) {
      return refuse(route_, Fault::kInvalidRequest, IBV_WC_REM_INV_REQ_ERR);
    }
    const Outcome outcome = reach(operands.remote_addr, operands.rkey, IBV_ACCESS_REMOTE_ATOMIC);
    if (outcome != Outcome::kDone) return outcome;

    auto& locks = route_.header->atomics;
    const TryLock lock(
        locks[operation_.first_remote_address() / sizeof original % std::size(locks)]);
    if (!lock.held()) return Outcome::kBusy;
    int error = operation_.copy(Direction::kFromPeer, {&original, sizeof original});
    const bool adds = request_.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    if (error == 0 && (adds || original == operands.compare_add)) {
      uint64_t result = adds ? original + operands.compare_add : operands.swap;
      error = operation_.copy(Direction::kToPeer, {&result, sizeof result});
    }
    if (error != 0) return after_failed_copy(route_, error);
    operation_.scatter(&original);
    return Outcome::kDone;
  }

  Outcome send_in_turn() {
    ReceiveRing& ring = *route_.receives;
    const TryLock turn(ring.turn);
    if (!turn.held()) return Outcome::kBusy;
    if (turn.inherited()) keep_promise(ring);
    route_.next_receive = ring.next();
    const Outcome outcome = send();
    if (const uint32_t limit = ring.limit.load(std::memory_order_relaxed); limit != 0) {
      if (!ring.is_posted(route_.next_receive + limit - 1) && ring.limit.exchange(0) != 0) {
        ring.limit_reached = true;
        route_.peer->ring();
      }
    }
    return outcome;
  }

  // The dead sender may have added its completion or not. The owner ignores a second one.
  [[gnu::cold]] void keep_promise(ReceiveRing& ring) const {
    const uint64_t gate = ring.promise.gate.exchange(0);
    if (gate == 0 || ring.promise.position != ring.next()) return;
    const Completion completion(ring.promise.tag, ring.promise.data);
    const SharedQp* const qp = route_.arena->find_qp(completion.qp_index());
    if (qp != nullptr && qp->gate == gate) {
      auto* const completions = route_.arena->at<CompletionRing>(qp->terms.receive_cq);
      if (completions != nullptr) announce(route_, *completions, completion, true);
    }
    ring.taken = ring.promise.position + 1;
  }

  // Lays the message over a receive's buffers. A datagram always leaves room for a GRH.
  Completion::Status fit(ReceiveEntry& entry) {
    uint32_t gap = heading_ != nullptr && !heading_->has_grh ? sizeof(ibv_grh) : 0;
    uint32_t left = operation_.length() + gap;
    for (const ibv_sge buffer : std::span(entry.buffers(), std::min(entry.count(), kMaxSge))) {
      const uint32_t used = std::min(left, buffer.length);
      const uint32_t skipped = std::min(gap, used);
      if (used != 0 && !operation_.reach({buffer, route_.receives->pd,
                                          IBV_ACCESS_LOCAL_WRITE | SharedKey::kLocalUse},
                                         skipped, used)) {
        return Completion::kUnprotected;
      }
      left -= used;
      gap -= skipped;
    }
    return left == 0 ? Completion::kGood : Completion::kTooLong;
  }

  Outcome send() {
    ReceiveRing& ring = *route_.receives;
    if (heading_ != nullptr && request_.wr.ud.remote_qkey != route_.terms.qkey)
      return Outcome::kNoAnswer;
    ReceiveEntry& entry = ring.entry(route_.next_receive);
    route_.completions->prepare(0);
    if (!entry.is_at(route_.next_receive)) return Outcome::kNoReceive;
    const Ticket ticket = entry.ticket();

    const bool is_write = request_.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    Completion::Status status = Completion::kGood;
    Outcome outcome = Outcome::kDone;
    if (is_write) {
      outcome = write_or_read(Direction::kToPeer, IBV_ACCESS_REMOTE_WRITE);
      if (!is_final(outcome) ||
          (outcome != Outcome::kDone && poster_.credentials.type != IBV_QPT_RC))
        return outcome;
      if (outcome != Outcome::kDone) status = Completion::kNoAccess;
    } else {
      status = fit(entry);
      if (outcome = operation_.commit(); outcome != Outcome::kDone) return outcome;
      if (status == Completion::kGood && operation_.copy(Direction::kToPeer) != 0) {
        status = Completion::kUnprotected;
      }
      if (status != Completion::kGood) [[unlikely]] {
        if (!route_.header->alive()) return Outcome::kGone;
        outcome =
            refuse(route_, Fault::kBadReceive,
                   status == Completion::kTooLong ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR);
      }
    }

    const uint32_t grh_room = heading_ != nullptr ? sizeof(ibv_grh) : 0;
    Completion completion = completion_of(request_, route_, status, ticket, grh_room + length_);
    if (heading_ != nullptr) {
      ring.attach({poster_.credentials.qpn, heading_->service_level, heading_->has_grh, 0},
                  completion);
    }
    if (ring.has_many_senders) promise(ring, completion);
    const bool solicited = (request_.send_flags & IBV_SEND_SOLICITED) != 0;
    complete_receive(poster_, route_, completion, solicited || status != Completion::kGood);
    return outcome;
  }

  void promise(ReceiveRing& ring, Completion completion) const {
    ring.promise.gate.store(0, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    ring.promise.position = route_.next_receive;
    ring.promise.tag = completion.tag;
    ring.promise.data = completion.data;
    ring.promise.gate.store(route_.gate, std::memory_order_release);
  }

  Operation operation_;
  const Poster& poster_;
  Route& route_;
  const ibv_send_wr& request_;
  const Heading* const heading_;
  uint32_t length_ = 0;
};

}  // namespace

Outcome after_failed_copy(const Route& route, int error) {
  if (error == ESRCH || !route.header->alive()) return Outcome::kGone;
  if (error != EACCES) {
    errno = error;
    base::log_error(
        "softhca0 could not copy a message (%m): one side has probably unmapped or "
        "protected memory that is still registered");
  }
  return refuse(route, Fault::kAccessViolation, IBV_WC_REM_ACCESS_ERR);
}

void signal_channel(const Route& route, CompletionRing& ring) {
  if (ring.channel() == 0 || route.peer->signal_channel(ring.channel())) return;
  ++ring.unsignalled_events;
  route.peer->ring(ring.channel());
}

Outcome deliver(const Poster& poster, Route& route, const ibv_send_wr& request,
                const Heading* heading) {
  poster.forecast->prepare();
  return Delivery(poster, route, request, heading).run();
}

}  // namespace softhca
