// The short way through deliver() for nearly all traffic: one buffer, sent or written over a
// connection into one buffer on shared pages.
#pragma once

#include "softhca/delivery.h"
#include "softhca/mark.h"
#include "softhca/ordered_copy.h"

namespace softhca {
namespace internal {

// Most requests use the key that the one before did.
[[gnu::always_inline]] inline SharedKey* find_key(SharedKey*& recent, ArenaView& arena,
                                                  uint32_t key) {
  if (recent == nullptr || recent->key() != key) [[unlikely]]
    recent = arena.find_key(key);
  return recent;
}

[[gnu::always_inline]] inline const char* find_source(const Poster& poster, Route& route,
                                                      const ibv_send_wr& request) {
  const ibv_sge& buffer = *request.sg_list;
  if ((request.send_flags & IBV_SEND_INLINE) != 0)
    return reinterpret_cast<const char*>(buffer.addr);
  SharedKey* const entry = find_key(route.recent_local_key, *poster.arena, buffer.lkey);
  if (entry == nullptr || !opens(*entry, entry->local_user, poster.credentials.qpn,
                                 {buffer, poster.pd, SharedKey::kLocalUse})) {
    return nullptr;
  }
  return reinterpret_cast<const char*>(entry->address_of(buffer.addr));
}

[[gnu::always_inline]] inline char* find_destination(const Poster& poster, Route& route,
                                                     const Mark& mark, const Access& access) {
  SharedKey* const entry = find_key(route.recent_remote_key, *route.arena, access.buffer.lkey);
  if (entry == nullptr || !opens(*entry, entry->remote_user, poster.credentials.qpn, access))
    return nullptr;
  const uint64_t extent = entry->extent.load(std::memory_order_acquire);
  const Peer::View* const view =
      route.header->has_extent(extent) ? route.peer->view(extent) : nullptr;
  const uint64_t address = entry->address_of(access.buffer.addr);
  if (view == nullptr || !mark.declare({address, address + access.buffer.length})) return nullptr;
  return view->find(address);
}

}  // namespace internal

// Gives kUnbound, with nothing done, if the request is not of that kind or anything is amiss.
[[gnu::always_inline]] inline Outcome deliver_express(const Poster& poster, Route& route,
                                                      const ibv_send_wr& request) {
  constexpr Outcome kLongWay = Outcome::kUnbound;
  const ibv_wr_opcode opcode = request.opcode;
  if (route.target == nullptr || request.num_sge != 1 || opcode > IBV_WR_SEND_WITH_IMM)
    return kLongWay;
  const uint32_t length = request.sg_list->length;
  if (length - 1 >= kMaxMessage) return kLongWay;

  poster.forecast->prepare();
  const Mark mark(poster, route);
  if (mark.enter(route) != Outcome::kDone) return kLongWay;
  ReceiveEntry* receive = nullptr;
  if (opcode != IBV_WR_RDMA_WRITE) {
    route.completions->prepare(0);
    if (route.receives->has_many_senders) return kLongWay;
    receive = &route.receives->entry(route.next_receive);
  }
  const char* const from = internal::find_source(poster, route, request);
  if (from == nullptr || (receive != nullptr && !receive->is_at(route.next_receive)))
    return kLongWay;

  Access access{{request.wr.rdma.remote_addr, length, request.wr.rdma.rkey},
                route.terms.pd,
                IBV_ACCESS_REMOTE_WRITE | SharedKey::kRemoteUse};
  if (opcode >= IBV_WR_SEND) {
    access.buffer = *receive->buffers();
    access.rights = IBV_ACCESS_LOCAL_WRITE | SharedKey::kLocalUse;
    if (receive->count() == 0 || access.buffer.length < length) return kLongWay;
  } else if ((route.terms.access & IBV_ACCESS_REMOTE_WRITE) == 0) {
    return kLongWay;
  }
  const Ticket ticket = receive != nullptr ? receive->ticket() : Ticket{};
  char* const to = internal::find_destination(poster, route, mark, access);
  if (to == nullptr) return kLongWay;

  ordered_copy(to, from, length);
  if (mark.was_cut()) [[unlikely]] {
    return route.terms.type == IBV_QPT_RC ? after_failed_copy(route, EACCES) : Outcome::kDone;
  }
  poster.forecast->record_copy(to, from, length);
  if (receive != nullptr) {
    complete_receive(poster, route,
                     completion_of(request, route, Completion::kGood, ticket, length),
                     (request.send_flags & IBV_SEND_SOLICITED) != 0);
  }
  return Outcome::kDone;
}

}  // namespace softhca
