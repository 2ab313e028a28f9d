// One attempt to touch a peer's memory: the poster's half of the protocol in traffic.h.
//
// The steps are: construct, gather() the local buffers, reach() the remote ones, commit(), copy().
// Nothing has happened before commit() succeeds, so until then the attempt can be dropped.
#pragma once

#include <array>
#include <span>

#include "softhca/kernel_copy.h"
#include "softhca/ordered_copy.h"
#include "softhca/route.h"

namespace softhca {

// The QP that posts.
struct Poster {
  ArenaView* arena = nullptr;
  Activity* activity = nullptr;
  uint32_t pd = 0;
  Credentials credentials = {};
};

// `Capacity` bounds the pieces on each side. With 1, all of the loops here compile away.
template <uint32_t Capacity>
class Operation {
 public:
  Operation(const Poster& poster, Route& route)
      : poster_(poster),
        activity_(*poster.activity),
        route_(route),
        name_((activity_.serial += Activity::kSerialStep) % Activity::kCut | route.qpn) {
    activity_.current.store(name_, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation() { activity_.current.store(0, std::memory_order_release); }

  uint64_t length() const { return length_; }

  // Adds local memory that needs no key.
  void include(const void* address, uint32_t length) {
    if (length != 0) local_[locals_++] = {const_cast<void*>(address), length};
    length_ += length;
  }

  bool gather(const ibv_sge& buffer, uint32_t rights) {
    if (buffer.length == 0) return true;
    SharedKey* const entry = poster_.arena->find_key(buffer.lkey);
    if (entry == nullptr ||
        !opens(*entry, entry->local_user, buffer, poster_.pd, rights | SharedKey::kLocalUse)) {
      return false;
    }
    include(reinterpret_cast<void*>(entry->address + (buffer.addr - entry->iova)), buffer.length);
    return true;
  }

  // kDone if the route is up to date and its target is taking traffic.
  Outcome enter() const {
    if (route_.target == nullptr ||
        route_.target->gate.load(std::memory_order_acquire) != route_.gate) {
      return Outcome::kUnbound;
    }
    const SharedHeader& header = route_.arena->header();
    if (!header.alive()) return Outcome::kGone;
    return header.frozen.load(std::memory_order_acquire) != 0 ? Outcome::kBusy : Outcome::kDone;
  }

  // Checks a buffer of the peer's, and adds the bytes from `skip` to `used` of it.
  bool reach(const ibv_sge& buffer, uint32_t pd, uint32_t rights, uint32_t skip, uint32_t used) {
    SharedKey* const entry = route_.arena->find_key(buffer.lkey);
    if (entry == nullptr || !opens(*entry, entry->remote_user, buffer, pd, rights)) return false;
    if (used == skip) return true;
    const uint64_t address = entry->address + (buffer.addr - entry->iova) + skip;
    remote_[remotes_++] = {{address, address + used - skip}, entry, buffer.lkey, nullptr};
    return true;
  }
  uint64_t first_remote_address() const { return remote_[0].range.begin; }

  // Chooses the way to each remote piece and says where this operation is going.
  Outcome commit() {
    Range touching;
    bool by_kernel = false;
    for (Remote& piece : remotes()) {
      touching = touching.hull(piece.range);
      const uint64_t extent = piece.entry->extent.load(std::memory_order_acquire);
      if (route_.arena->header().has_extent(extent)) {
        const Peer::View* const view = route_.peer->view(extent);
        if (view == nullptr) [[unlikely]] {
          route_.unmapped_extent = extent;
          return Outcome::kUnmapped;
        }
        if (view->base != nullptr && view->range.contains(piece.range)) {
          piece.shared = view->base + (piece.range.begin - view->range.begin);
        }
      }
      by_kernel |= piece.shared == nullptr;
    }
    activity_.begin.store(touching.begin, std::memory_order_relaxed);
    activity_.end.store(touching.end, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (by_kernel && !keys_hold_after_fence()) return Outcome::kDisturbed;
    return (verdict() & ~Activity::kCut) == name_ ? Outcome::kDisturbed : Outcome::kDone;
  }

  // Moves the bytes. Returns 0 or an errno.
  int copy(Direction direction) {
    uint32_t next = 0;
    uint64_t offset = 0;
    for (const Remote& piece : remotes()) {
      std::array<iovec, Capacity> parts;
      uint32_t count = 0;
      if constexpr (Capacity == 1) {
        parts[count++] = local_[0];
      } else {
        for (uint64_t left = piece.range.size(); left != 0;) {
          const uint64_t bytes = std::min(left, local_[next].iov_len - offset);
          parts[count++] = {static_cast<char*>(local_[next].iov_base) + offset, bytes};
          left -= bytes;
          offset += bytes;
          if (offset == local_[next].iov_len) ++next, offset = 0;
        }
      }
      if (const int error = copy_piece(direction, {parts.data(), count}, piece)) return error;
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return was_cut() ? EACCES : 0;
  }

  // Copies between the first remote piece and a buffer of the device's own.
  int copy(Direction direction, const iovec& local) {
    return copy_piece(direction, {&local, 1}, remote_[0]);
  }
  // Fills the local buffers from memory of the device's own.
  void scatter(const char* from) const {
    for (const iovec& part : std::span(local_.data(), locals_)) {
      ordered_copy(static_cast<char*>(part.iov_base), from, part.iov_len);
      from += part.iov_len;
    }
  }

  bool was_cut() const { return verdict() == (name_ | Activity::kCut); }

 private:
  struct Remote {
    Range range;
    SharedKey* entry;
    uint32_t key;
    char* shared;  // Where it is mapped here, if it is.
  };

  std::span<Remote> remotes() { return {remote_.data(), std::min(remotes_, Capacity)}; }
  uint64_t verdict() const { return activity_.verdict.load(std::memory_order_relaxed); }

  bool opens(SharedKey& entry, std::atomic<uint32_t>& user, const ibv_sge& buffer, uint32_t pd,
             uint32_t rights) const {
    const uint64_t grant = entry.grant.load(std::memory_order_acquire);
    if (grant >> 32 != buffer.lkey || (grant & rights) != rights) return false;
    const uint32_t self = poster_.credentials.qpn;
    if (uint32_t known = user.load(std::memory_order_relaxed); known != self && known != kAnybody)
        [[unlikely]] {
      if (known != kNobody || !user.compare_exchange_strong(known, self)) user = kAnybody;
      if (entry.grant != grant) return false;
    }
    return entry.pd == pd && entry.covers(buffer.addr, buffer.length);
  }

  // A system call can afford a real fence, which spares the owner a barrier on all processors.
  bool keys_hold_after_fence() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return std::ranges::all_of(remotes(), [](const Remote& piece) {
      const uint64_t grant = piece.entry->grant.load(std::memory_order_relaxed);
      return grant >> 32 == piece.key && (grant & SharedKey::kRemoteUse) != 0;
    });
  }

  int copy_piece(Direction direction, std::span<const iovec> parts, const Remote& piece) {
    if (piece.shared == nullptr) {
      wear_patience(piece);
      return kernel_copy(*route_.peer, activity_, direction, parts, piece.range.begin);
    }
    char* shared = piece.shared;
    for (const iovec& part : parts) {
      char* const own = static_cast<char*>(part.iov_base);
      const bool to_peer = direction == Direction::kToPeer;
      ordered_copy(to_peer ? shared : own, to_peer ? own : shared, part.iov_len);
      shared += part.iov_len;
    }
    return 0;
  }

  // Racing senders may lose each other's counts, which only delays the request.
  void wear_patience(const Remote& piece) const {
    const int32_t patience = piece.entry->patience.load(std::memory_order_relaxed);
    const auto nanoseconds = static_cast<int32_t>(1400 + piece.range.size() / 8);
    if (patience > 0) {
      piece.entry->patience.store(patience - nanoseconds, std::memory_order_relaxed);
    } else {
      route_.arena->header().wanted_key.store(piece.key, std::memory_order_relaxed);
    }
  }

  const Poster& poster_;
  Activity& activity_;
  Route& route_;
  const uint64_t name_;
  uint64_t length_ = 0;
  uint32_t locals_ = 0;
  uint32_t remotes_ = 0;
  std::array<iovec, Capacity> local_;
  std::array<Remote, Capacity> remote_;
};

}  // namespace softhca
