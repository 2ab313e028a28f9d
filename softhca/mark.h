// The poster's half of the protocol in traffic.h: saying that an operation is under way, and
// checking its rights in a way that their owner can rely on.
#pragma once

#include "softhca/forecast.h"
#include "softhca/route.h"

namespace softhca {

// The QP that posts.
struct Poster {
  ArenaView* arena = nullptr;
  Activity* activity = nullptr;
  Forecast* forecast = nullptr;
  uint32_t pd = 0;
  Credentials credentials = {};
};

class Mark {
 public:
  Mark(const Poster& poster, const Route& route)
      : activity_(*poster.activity),
        name_((activity_.serial += Activity::kSerialStep) % Activity::kCut | route.qpn) {
    activity_.current.store(name_, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;
  ~Mark() { activity_.current.store(0, std::memory_order_release); }

  // kDone if the route is up to date and its target is taking traffic.
  Outcome enter(const Route& route) const {
    if (route.target == nullptr ||
        route.target->gate.load(std::memory_order_acquire) != route.gate) {
      return Outcome::kUnbound;
    }
    if (!route.header->alive()) return Outcome::kGone;
    return route.header->frozen.load(std::memory_order_acquire) != 0 ? Outcome::kBusy
                                                                     : Outcome::kDone;
  }

  // The last step before copying. False if the checks must be made again: this process has been
  // stopped since, and the target has stopped waiting for it.
  [[nodiscard]] bool declare(Range touching) const {
    activity_.begin.store(touching.begin, std::memory_order_relaxed);
    activity_.end.store(touching.end, std::memory_order_relaxed);
    return (verdict() & ~Activity::kCut) != name_;
  }

  // After copying: whether the bytes went to memory that the target had taken away.
  bool was_cut() const { return verdict() == (name_ | Activity::kCut); }

 private:
  uint64_t verdict() const {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const uint64_t verdict = activity_.verdict.load(std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return verdict;
  }

  Activity& activity_;
  const uint64_t name_;
};

// What a request needs of a key.
struct Access {
  ibv_sge buffer;
  uint32_t pd;
  uint32_t rights;
};

// `user` is the entry's local or remote one, and comes to include `qpn`.
[[gnu::always_inline]] inline bool opens(SharedKey& entry, std::atomic<uint32_t>& user,
                                         uint32_t qpn, const Access& access) {
  const uint64_t grant = entry.grant.load(std::memory_order_acquire);
  if (grant >> 32 != access.buffer.lkey || (grant & access.rights) != access.rights) return false;
  if (uint32_t known = user.load(std::memory_order_relaxed); known != qpn && known != kAnybody)
      [[unlikely]] {
    if (known != kNobody || !user.compare_exchange_strong(known, qpn)) user = kAnybody;
    if (entry.grant != grant) return false;
  }
  return entry.pd == access.pd && entry.covers(access.buffer.addr, access.buffer.length);
}

}  // namespace softhca
