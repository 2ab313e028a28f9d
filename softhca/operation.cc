#include "softhca/operation.h"

#include "softhca/ordered_copy.h"

namespace softhca {

void Operation::include(const void* address, uint32_t length) {
  if (length != 0) local_[locals_++] = {const_cast<void*>(address), length};
  length_ += length;
}

bool Operation::gather(const ibv_sge& buffer, uint32_t rights) {
  if (buffer.length == 0) return true;
  SharedKey* const entry = poster_.arena->find_key(buffer.lkey);
  if (entry == nullptr || !opens(*entry, entry->local_user, poster_.credentials.qpn,
                                 {buffer, poster_.pd, rights | SharedKey::kLocalUse})) {
    return false;
  }
  include(reinterpret_cast<void*>(entry->address_of(buffer.addr)), buffer.length);
  return true;
}

bool Operation::reach(const Access& access, uint32_t skip, uint32_t used) {
  SharedKey* const entry = route_.arena->find_key(access.buffer.lkey);
  if (entry == nullptr || !opens(*entry, entry->remote_user, poster_.credentials.qpn, access))
    return false;
  if (used == skip) return true;
  remote_[remotes_++] = {entry->address_of(access.buffer.addr) + skip, used - skip,
                         access.buffer.lkey, entry, nullptr};
  return true;
}

Outcome Operation::commit() {
  Range touching;
  bool by_kernel = false;
  for (Remote& piece : remotes()) {
    touching = touching.hull(piece.range());
    const uint64_t extent = piece.entry->extent.load(std::memory_order_acquire);
    if (route_.header->has_extent(extent)) {
      const Peer::View* const view = route_.peer->view(extent);
      if (view == nullptr) {
        route_.unmapped_extent = extent;
        return Outcome::kUnmapped;
      }
      piece.shared = view->find(piece.begin);
    }
    by_kernel |= piece.shared == nullptr;
  }
  if (by_kernel && !keys_hold_after_fence()) return Outcome::kDisturbed;
  return mark_.declare(touching) ? Outcome::kDone : Outcome::kDisturbed;
}

// A system call can afford a real fence, which spares the owner a barrier on all processors.
bool Operation::keys_hold_after_fence() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return std::ranges::all_of(remotes(), [](const Remote& piece) {
    const uint64_t grant = piece.entry->grant.load(std::memory_order_relaxed);
    return grant >> 32 == piece.key && (grant & SharedKey::kRemoteUse) != 0;
  });
}

int Operation::copy(Direction direction) {
  const iovec* local = local_.data();
  uint64_t offset = 0;
  for (const Remote& piece : remotes()) {
    decltype(local_) parts;
    size_t count = 0;
    for (uint64_t left = piece.length; left != 0;) {
      const uint64_t bytes = std::min(left, local->iov_len - offset);
      parts[count++] = {static_cast<char*>(local->iov_base) + offset, bytes};
      left -= bytes;
      offset += bytes;
      if (offset == local->iov_len) ++local, offset = 0;
    }
    if (const int error = copy(direction, {parts.data(), count}, piece)) return error;
  }
  return 0;
}

int Operation::copy(Direction direction, const iovec& local) {
  return copy(direction, {&local, 1}, remote_[0]);
}

int Operation::copy(Direction direction, std::span<const iovec> parts, const Remote& piece) {
  if (piece.shared == nullptr) {
    wear_patience(piece);
    return kernel_copy(*route_.peer, *poster_.activity, direction, parts, piece.begin);
  }
  const bool to_peer = direction == Direction::kToPeer;
  char* shared = piece.shared;
  for (const iovec& part : parts) {
    char* const own = static_cast<char*>(part.iov_base);
    ordered_copy(to_peer ? shared : own, to_peer ? own : shared, part.iov_len);
    shared += part.iov_len;
  }
  if (const iovec& last = parts.back(); to_peer) {
    poster_.forecast->record_copy(shared - last.iov_len, static_cast<char*>(last.iov_base),
                                  last.iov_len);
  }
  return mark_.was_cut() ? EACCES : 0;
}

void Operation::scatter(const void* from) const {
  const char* next = static_cast<const char*>(from);
  for (const iovec& part : std::span(local_.data(), locals_)) {
    ordered_copy(static_cast<char*>(part.iov_base), next, part.iov_len);
    next += part.iov_len;
  }
}

// Racing senders may lose each other's counts, which only delays the request.
void Operation::wear_patience(const Remote& piece) const {
  const int32_t patience = piece.entry->patience.load(std::memory_order_relaxed);
  const auto nanoseconds = static_cast<int32_t>(1400 + piece.length / 8);
  if (patience > 0) {
    piece.entry->patience.store(patience - nanoseconds, std::memory_order_relaxed);
  } else {
    route_.header->wanted_key.store(piece.key, std::memory_order_relaxed);
  }
}

}  // namespace softhca
