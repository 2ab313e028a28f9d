// The shared part of a completion queue. Any process adds to it, and its owner takes from it.
//
// A completion is 16 bytes and is added by one compare-and-swap, so a process that stops or dies
// leaves no half-written entry and holds up no one. The rest of it is in the owner's own records.
#pragma once

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>

#include "softhca/layout.h"
#include "softhca/ordered_copy.h"

namespace softhca {

inline constexpr uint32_t kMaxQueueDepth = 1U << 15;

// Names a request to its queue's owner: a record, and how often that has been used, which tells
// a late or repeated completion from the one that is due.
struct Ticket {
  static constexpr unsigned kBits = 25;
  static constexpr uint32_t kMask = (1U << kBits) - 1;

  uint32_t record() const { return value % kMaxQueueDepth; }
  Ticket reissued() const { return {(value + kMaxQueueDepth) & kMask}; }
  bool operator==(const Ticket&) const = default;

  uint32_t value;
};

struct Completion {
  enum Kind : uint64_t { kSent, kReceived, kReceivedWithImm, kWrittenWithImm };
  enum Status : uint64_t { kGood, kTooLong, kUnprotected, kNoAccess };
  static constexpr unsigned kLapBits = 21;

  // Packed by hand: the compiler would build bit-fields in memory, a few bits at a time.
  Completion(Kind kind, Status status, uint32_t qpn, Ticket ticket, uint32_t length, uint32_t imm)
      : tag(uint64_t{qpn} << 50 | kind << 48 | status << 46 | uint64_t{ticket.value} << kLapBits),
        data(uint64_t{imm} << 32 | length) {}
  Completion(uint64_t tag, uint64_t data) : tag(tag), data(data) {}

  uint32_t qp_index() const { return tag >> 50; }
  Kind kind() const { return static_cast<Kind>(tag >> 48 & 3); }
  Status status() const { return static_cast<Status>(tag >> 46 & 3); }
  Ticket ticket() const { return {static_cast<uint32_t>(tag >> kLapBits & Ticket::kMask)}; }
  uint32_t length() const { return data; }
  uint32_t imm() const { return data >> 32; }

  uint64_t tag;  // The lowest bits count the laps of the ring.
  uint64_t data;
};
static_assert(Completion::kLapBits + Ticket::kBits + 2 + 2 + kQpIndexBits == 64);

class CompletionRing {
 public:
  // In `notification`, whose upper bits count the events that have fired.
  static constexpr uint64_t kArmedForSolicited = 1;
  static constexpr uint64_t kArmedForAll = 2;
  static constexpr uint64_t kOneEvent = 4;

  static uint64_t bytes_for(uint32_t size, bool timestamps) {
    return sizeof(CompletionRing) + size * (sizeof(Slot) + (timestamps ? sizeof(uint64_t) : 0));
  }
  // `size` is a power of two.
  void init(uint32_t size, uint32_t channel, bool timestamps) {
    mask_ = size - 1;
    size_bits_ = std::countr_zero(size);
    channel_ = channel;
    timestamps_ = timestamps;
  }
  uint32_t capacity() const { return mask_; }
  uint32_t channel() const { return channel_; }

  // False if the ring has overrun, which is final. It is a full memory barrier.
  [[nodiscard, gnu::always_inline]] bool push(Completion completion) {
    for (uint64_t position = tail_hint_.load(std::memory_order_relaxed);;) {
      if (position - head_seen_.load(std::memory_order_relaxed) >= mask_) [[unlikely]] {
        if (!find_room(position)) return false;
      }
      Slot& slot = slots()[position & mask_];
      prefetch_for_write(&slot);
      const Completion old(slot.tag.load(std::memory_order_relaxed), slot.data);
      if (lap_in(old.tag) != lap_in(position >> size_bits_)) {
        ++position;  // Another producer has been here.
        continue;
      }
      if (timestamps_) [[unlikely]]
        timestamp(position).store(now(), std::memory_order_relaxed);
      if (exchange(slot, old, {completion.tag | lap_in(old.tag + 1), completion.data})) {
        tail_hint_.store(position + 1, std::memory_order_relaxed);
        return true;
      }
    }
  }

  // Starts taking the line of a slot that push() will need, this many completions from now.
  void prepare(uint32_t ahead) {
    prefetch_for_write(&slots()[(tail_hint_.load(std::memory_order_relaxed) + ahead) & mask_]);
  }

  // Disarms the ring and counts an event if it was armed for such a completion.
  bool fire(bool solicited) {
    const uint64_t arming = kArmedForAll | (solicited ? kArmedForSolicited : 0);
    uint64_t old = notification.load();
    while ((old & arming) != 0) [[unlikely]] {
      if (notification.compare_exchange_weak(old, (old / kOneEvent + 1) * kOneEvent)) return true;
    }
    return false;
  }

  // The owner's side. It keeps the position itself.
  bool holds(uint64_t position) {
    const uint64_t tag = slots()[position & mask_].tag.load(std::memory_order_acquire);
    return lap_in(tag) == lap_in((position >> size_bits_) + 1);
  }
  Completion at(uint64_t position) {
    const Slot& slot = slots()[position & mask_];
    return {slot.tag.load(std::memory_order_relaxed), slot.data};
  }
  uint64_t time_at(uint64_t position) { return timestamps_ ? timestamp(position).load() : 0; }
  void free_before(uint64_t position) { head_.store(position, std::memory_order_release); }

  static uint64_t now() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  std::atomic<uint64_t> notification;
  std::atomic<uint32_t> unsignalled_events;  // Fired by a peer that does not have the channel.
  std::atomic<bool> overrun;

 private:
  struct alignas(16) Slot {
    std::atomic<uint64_t> tag;
    std::atomic<uint64_t> data;
  };

  static uint64_t lap_in(uint64_t tag) { return tag & ((1U << Completion::kLapBits) - 1); }
  Slot* slots() { return reinterpret_cast<Slot*>(this + 1); }
  std::atomic<uint64_t>& timestamp(uint64_t position) {
    return reinterpret_cast<std::atomic<uint64_t>*>(slots() + mask_ + 1)[position & mask_];
  }

  // ThreadSanitizer would replace the instruction with a lock that other processes cannot see.
#if defined(__x86_64__)
  [[gnu::no_sanitize_thread]] static bool exchange(Slot& slot, Completion old, Completion fresh) {
    bool exchanged = false;
    asm volatile("lock cmpxchg16b %1"
                 : "=@ccz"(exchanged), "+m"(slot), "+a"(old.tag), "+d"(old.data)
                 : "b"(fresh.tag), "c"(fresh.data)
                 : "memory");
    return exchanged;
  }
#else
  [[gnu::no_sanitize_thread]] static bool exchange(Slot& slot, Completion old, Completion fresh) {
    using Wide = unsigned __int128;
    return __sync_bool_compare_and_swap(reinterpret_cast<Wide*>(&slot), std::bit_cast<Wide>(old),
                                        std::bit_cast<Wide>(fresh));
  }
#endif

  [[gnu::noinline]] bool find_room(uint64_t& position) {
    const uint64_t head = head_.load(std::memory_order_acquire);
    position = std::max(position, head);
    if (overrun || position - head >= mask_) {
      overrun = true;
      return false;
    }
    head_seen_.store(head, std::memory_order_relaxed);
    return true;
  }

  uint32_t mask_;
  uint32_t size_bits_;
  uint32_t channel_;
  bool timestamps_;
  // The producers' line. Both may lag, which costs only time.
  alignas(kApart) std::atomic<uint64_t> tail_hint_;
  std::atomic<uint64_t> head_seen_;
  alignas(kApart) std::atomic<uint64_t> head_;
};

}  // namespace softhca
