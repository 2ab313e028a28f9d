// The shared part of a receive queue. Its owner adds entries, and senders take them.
#pragma once

#include <atomic>
#include <cstdint>

#include "softhca/completion_ring.h"

namespace softhca {

// A cache line when the queue takes up to three buffers a request.
struct ReceiveEntry {
  std::atomic<uint32_t> sequence;  // Its position plus one, written last.
  uint32_t ticket_and_count;

  bool is_at(uint64_t position) const {
    return sequence.load(std::memory_order_acquire) == static_cast<uint32_t>(position + 1);
  }
  Ticket ticket() const { return {ticket_and_count & Ticket::kMask}; }
  uint32_t count() const { return ticket_and_count >> Ticket::kBits; }
  ibv_sge* buffers() { return reinterpret_cast<ibv_sge*>(this + 1); }
};

// Where a datagram came from.
struct Origin {
  uint32_t qpn : 24;
  uint32_t service_level : 4;
  uint32_t has_grh : 1;
  uint32_t unused : 3;
};

struct ReceiveRing {
  static uint32_t stride_for(uint32_t max_sge) {
    return (sizeof(ReceiveEntry) + max_sge * sizeof(ibv_sge) + kCacheLine - 1) & ~(kCacheLine - 1);
  }
  static uint64_t bytes_for(uint32_t size, uint32_t max_sge) {
    return sizeof(ReceiveRing) + uint64_t{size} * (stride_for(max_sge) + sizeof(Origin));
  }

  // Entries are shuffled within each run of 64. In order, a sender's processor would fetch the next
  // one too, and take it from the owner who is about to write it.
  ReceiveEntry& entry(uint64_t position) {
    const uint64_t place = (position & ~uint64_t{63}) | position * 37 % 64;
    return *reinterpret_cast<ReceiveEntry*>(entries() + (place & mask) * stride);
  }
  bool is_posted(uint64_t position) { return entry(position).is_at(position); }
  // An origin rides in the place of the immediate value, or beside the ring if there is one.
  void attach(Origin origin, Completion& completion) {
    if (completion.kind() == Completion::kReceived) {
      completion.data |= uint64_t{std::bit_cast<uint32_t>(origin)} << 32;
    } else {
      origins()[completion.ticket().record()] = origin;
    }
  }
  Origin origin_of(Completion completion) {
    return completion.kind() == Completion::kReceived ? std::bit_cast<Origin>(completion.imm())
                                                      : origins()[completion.ticket().record()];
  }

  // The position to take next. A stopped sender can leave `taken` behind a flush.
  uint64_t next() const {
    return std::max(taken.load(std::memory_order_relaxed), flushed.load(std::memory_order_relaxed));
  }

  uint32_t mask;
  uint32_t stride;
  uint32_t pd;
  bool has_many_senders;  // UD and SRQs. Their senders take turns.
  std::atomic<uint64_t> flushed;
  std::atomic<uint32_t> limit;  // An SRQ's low-water mark while it is armed.
  std::atomic<bool> limit_reached;

  alignas(kApart) std::atomic<uint64_t> taken;
  pthread_mutex_t turn;
  // The completion that the holder of `turn` is adding, for the next to repeat if it dies.
  struct Promise {
    std::atomic<uint64_t> gate;  // Of the QP, or 0 for no promise.
    uint64_t position;
    uint64_t tag;
    uint64_t data;
  } promise;

 private:
  char* entries() { return reinterpret_cast<char*>(this + 1); }
  Origin* origins() { return reinterpret_cast<Origin*>(entries() + (uint64_t{mask} + 1) * stride); }
};

}  // namespace softhca
