#include "softhca/delivery.h"

#include "softhca/shared_mutex.h"

namespace softhca {
namespace {

constexpr uint32_t kGeneral = kMaxSge + 1;  // Room for a GRH too.

void complete(const Route& route, Completion completion, bool solicited) {
  CompletionRing& ring = *route.completions;
  if (!ring.push(completion)) [[unlikely]]
    return route.peer->ring();
  if (ring.fire(solicited) && ring.channel() != 0 && !route.peer->signal_channel(ring.channel())) {
    ++ring.unsignalled_events;
    route.peer->ring(ring.channel());
  }
}

template <uint32_t Capacity>
class Delivery {
 public:
  Delivery(const Poster& poster, Route& route, const ibv_send_wr& request, const Heading* heading)
      : operation_(poster, route),
        sender_(poster.credentials),
        route_(route),
        request_(request),
        heading_(Capacity == 1 ? nullptr : heading) {}

  Outcome run(uint32_t& length) {
    const ibv_wr_opcode opcode = request_.opcode;
    if (heading_ != nullptr && heading_->has_grh)
      operation_.include(&heading_->grh, sizeof(ibv_grh));
    const uint32_t header = operation_.length();
    if (!gather(opcode >= IBV_WR_RDMA_READ)) return failure(IBV_WC_LOC_PROT_ERR);
    if (operation_.length() > kMaxMessage) return failure(IBV_WC_LOC_LEN_ERR);
    length = length_ = operation_.length() - header;

    if (const Outcome outcome = operation_.enter(); outcome != Outcome::kDone) return outcome;
    switch (opcode) {
      case IBV_WR_RDMA_WRITE:
        return write_or_read(Direction::kToPeer, IBV_ACCESS_REMOTE_WRITE);
      case IBV_WR_RDMA_READ:
        return write_or_read(Direction::kFromPeer, IBV_ACCESS_REMOTE_READ);
      case IBV_WR_ATOMIC_CMP_AND_SWP:
      case IBV_WR_ATOMIC_FETCH_AND_ADD:
        return atomic();
      default:
        if constexpr (Capacity > 1) {
          if (route_.receives->has_many_senders) return send_in_turn();
        }
        return send(route_.next_receive);
    }
  }

 private:
  bool gather(bool is_written) {
    const bool is_inline = (request_.send_flags & IBV_SEND_INLINE) != 0 && !is_written;
    for (const ibv_sge& buffer :
         std::span(request_.sg_list, std::min<uint32_t>(request_.num_sge, Capacity))) {
      if (is_inline) {
        operation_.include(reinterpret_cast<void*>(buffer.addr), buffer.length);
      } else if (!operation_.gather(buffer, is_written ? IBV_ACCESS_LOCAL_WRITE : 0)) {
        return false;
      }
    }
    return true;
  }

  // As on a NIC, a bad request ends the connection at both ends; on UC it is only dropped.
  [[gnu::cold]] static Outcome refuse(const Route& route, Fault fault, ibv_wc_status status) {
    if (route.terms.type != IBV_QPT_RC && fault != Fault::kBadReceive) return failure(status);
    route.target->fault = fault;
    uint64_t open = route.gate;
    route.target->gate.compare_exchange_strong(open, open + 1);
    route.peer->ring();
    return failure(status);
  }

  [[gnu::cold]] static Outcome after_failed_copy(const Route& route, int error) {
    if (error == ESRCH || !route.arena->header().alive()) return Outcome::kGone;
    if (error != EACCES) {
      errno = error;
      base::log_error(
          "softhca0 could not copy a message (%m): one side has probably unmapped or "
          "protected memory that is still registered");
    }
    return refuse(route, Fault::kAccessViolation, IBV_WC_REM_ACCESS_ERR);
  }

  Outcome reach(uint64_t address, uint32_t key, uint32_t right) {
    if (right != IBV_ACCESS_REMOTE_WRITE && route_.terms.read_depth == 0) {
      return refuse(route_, Fault::kInvalidRequest, IBV_WC_REM_INV_REQ_ERR);
    }
    const bool allowed =
        (route_.terms.access & right) != 0 &&
        (length_ == 0 || operation_.reach({address, length_, key}, route_.terms.pd,
                                          right | SharedKey::kRemoteUse, 0, length_));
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

    auto& locks = route_.arena->header().atomics;
    const TryLock lock(
        locks[operation_.first_remote_address() / sizeof original % std::size(locks)]);
    if (!lock.held()) return Outcome::kBusy;
    int error = operation_.copy(Direction::kFromPeer, {&original, sizeof original});
    const bool adds = request_.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    if (error == 0 && (adds || original == operands.compare_add)) {
      uint64_t result = adds ? original + operands.compare_add : operands.swap;
      error = operation_.copy(Direction::kToPeer, {&result, sizeof result});
    }
    if (error != 0 || operation_.was_cut())
      return after_failed_copy(route_, error != 0 ? error : EACCES);
    operation_.scatter(reinterpret_cast<const char*>(&original));
    return Outcome::kDone;
  }

  Outcome send_in_turn() {
    ReceiveRing& ring = *route_.receives;
    const TryLock turn(ring.turn);
    if (!turn.held()) return Outcome::kBusy;
    if (turn.inherited()) keep_promise(ring);
    uint64_t position = ring.next();
    const Outcome outcome = send(position);
    if (const uint32_t limit = ring.limit.load(std::memory_order_relaxed); limit != 0) {
      if (!ring.is_posted(position + limit - 1) && ring.limit.exchange(0) != 0) {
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
      Route its_route = route_;
      its_route.completions = route_.arena->at<CompletionRing>(qp->terms.receive_cq);
      if (its_route.completions != nullptr) complete(its_route, completion, true);
    }
    ring.taken = ring.promise.position + 1;
  }

  // Lays the message over a receive's buffers. A datagram always leaves room for a GRH.
  Completion::Status fit(ReceiveEntry& entry) {
    uint32_t gap = heading_ != nullptr && !heading_->has_grh ? sizeof(ibv_grh) : 0;
    uint32_t left = operation_.length() + gap;
    for (const ibv_sge buffer :
         std::span(entry.buffers(), std::min<uint32_t>(entry.count, Capacity))) {
      const uint32_t used = std::min(left, buffer.length);
      const uint32_t skipped = std::min(gap, used);
      if (used != 0 &&
          !operation_.reach(buffer, route_.receives->pd,
                            IBV_ACCESS_LOCAL_WRITE | SharedKey::kLocalUse, skipped, used)) {
        return Completion::kUnprotected;
      }
      left -= used;
      gap -= skipped;
    }
    return left == 0 ? Completion::kGood : Completion::kTooLong;
  }

  Outcome send(uint64_t& position) {
    ReceiveRing& ring = *route_.receives;
    if (heading_ != nullptr && request_.wr.ud.remote_qkey != route_.terms.qkey)
      return Outcome::kNoAnswer;
    if (!ring.is_posted(position)) return Outcome::kNoReceive;
    ReceiveEntry& entry = ring.entry(position);
    const uint32_t record = entry.record;

    const bool is_write = request_.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    Completion::Status status = Completion::kGood;
    Outcome outcome = Outcome::kDone;
    if (is_write) {
      outcome = write_or_read(Direction::kToPeer, IBV_ACCESS_REMOTE_WRITE);
      if (!is_final(outcome) || (outcome != Outcome::kDone && sender_.type != IBV_QPT_RC))
        return outcome;
      if (outcome != Outcome::kDone) status = Completion::kNoAccess;
    } else {
      status = fit(entry);
      if (outcome = operation_.commit(); outcome != Outcome::kDone) return outcome;
      if (status == Completion::kGood && operation_.copy(Direction::kToPeer) != 0) {
        status = Completion::kUnprotected;
      }
      if (status != Completion::kGood) [[unlikely]] {
        if (!route_.arena->header().alive()) return Outcome::kGone;
        outcome =
            refuse(route_, Fault::kBadReceive,
                   status == Completion::kTooLong ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR);
      }
    }

    const bool has_imm = request_.opcode != IBV_WR_SEND;
    const Completion completion(is_write  ? Completion::kWrittenWithImm
                                : has_imm ? Completion::kReceivedWithImm
                                          : Completion::kReceived,
                                status, route_.qpn, record, position,
                                length_ + (heading_ != nullptr ? sizeof(ibv_grh) : 0),
                                has_imm ? request_.imm_data : 0);
    if (heading_ != nullptr) {
      ring.origin(record) = {sender_.qpn, heading_->service_level, heading_->has_grh};
    }
    finish(ring, position, completion);
    return outcome;
  }

  void finish(ReceiveRing& ring, uint64_t& position, Completion completion) {
    if (Capacity > 1 && ring.has_many_senders) {
      ring.promise.gate.store(0, std::memory_order_relaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      ring.promise.position = position;
      ring.promise.tag = completion.tag;
      ring.promise.data = completion.data;
      ring.promise.gate.store(route_.gate, std::memory_order_release);
    }
    const bool solicited = (request_.send_flags & IBV_SEND_SOLICITED) != 0;
    complete(route_, completion, solicited || completion.status() != Completion::kGood);
    ring.taken.store(++position, std::memory_order_release);
  }

  Operation<Capacity> operation_;
  const Credentials& sender_;
  Route& route_;
  const ibv_send_wr& request_;
  const Heading* const heading_;
  uint32_t length_ = 0;
};

// One buffer at each end of a connection, which is nearly all traffic.
bool is_simple(const Route& route, const ibv_send_wr& request) {
  if (request.num_sge > 1 || route.target == nullptr) return false;
  if (request.opcode == IBV_WR_RDMA_WRITE || request.opcode >= IBV_WR_RDMA_READ) return true;
  ReceiveRing& ring = *route.receives;
  return !ring.has_many_senders && ring.is_posted(route.next_receive) &&
         ring.entry(route.next_receive).count <= 1;
}

[[gnu::noinline]] Outcome deliver_any(const Poster& poster, Route& route,
                                      const ibv_send_wr& request, const Heading* heading,
                                      uint32_t& length) {
  return Delivery<kGeneral>(poster, route, request, heading).run(length);
}

}  // namespace

[[gnu::flatten]] Outcome deliver(const Poster& poster, Route& route, const ibv_send_wr& request,
                                 const Heading* heading, uint32_t& length) {
  if (!is_simple(route, request)) return deliver_any(poster, route, request, heading, length);
  return Delivery<1>(poster, route, request, heading).run(length);
}

}  // namespace softhca
