// Carrying out one send request. The poster does all of it: it takes the peer's receive, checks
// keys and bounds, moves the bytes once and adds the peer's completion.
#pragma once

#include "softhca/address.h"
#include "softhca/mark.h"

namespace softhca {

// One attempt. `heading` is for datagrams.
Outcome deliver(const Poster& poster, Route& route, const ibv_send_wr& request,
                const Heading* heading);

// The rest is shared with express.h.

[[gnu::cold]] Outcome after_failed_copy(const Route& route, int error);
void signal_channel(const Route& route, CompletionRing& ring);

inline Completion completion_of(const ibv_send_wr& request, const Route& route,
                                Completion::Status status, Ticket ticket, uint32_t length) {
  const Completion::Kind kind = request.opcode == IBV_WR_SEND ? Completion::kReceived
                                : request.opcode == IBV_WR_SEND_WITH_IMM
                                    ? Completion::kReceivedWithImm
                                    : Completion::kWrittenWithImm;
  return {kind,   status, route.qpn,
          ticket, length, kind == Completion::kReceived ? 0 : request.imm_data};
}

[[gnu::always_inline]] inline void announce(const Route& route, CompletionRing& ring,
                                            Completion completion, bool solicited) {
  if (!ring.push(completion)) [[unlikely]] {
    route.peer->ring();
  } else if (ring.fire(solicited)) [[unlikely]] {
    signal_channel(route, ring);
  }
}

// Completes the route's next receive and moves on to the one after it.
[[gnu::always_inline]] inline void complete_receive(const Poster& poster, Route& route,
                                                    Completion completion, bool solicited) {
  announce(route, *route.completions, completion, solicited);
  ReceiveRing& ring = *route.receives;
  ring.taken.store(++route.next_receive, std::memory_order_release);
  poster.forecast->record_receive(&ring.entry(route.next_receive));
  // For a stream of messages. Nearer lines may be in the other side's hands.
  __builtin_prefetch(&ring.entry(route.next_receive + 6));
  route.completions->prepare(16);
}

}  // namespace softhca
