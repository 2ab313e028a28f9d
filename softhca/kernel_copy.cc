#include "softhca/kernel_copy.h"

#include <sys/syscall.h>

#include <array>
#include <numeric>

namespace softhca {
namespace {

constexpr size_t kBytesSentSingly = 8;

// The kernel copies the pieces of a list in order, but the bytes of a piece as it likes.
class Pieces {
 public:
  explicit Pieces(std::span<const iovec> local) : count_(local.size()) {
    std::ranges::copy(local, list_.begin());
  }

  std::span<const iovec> list() const { return {list_.data(), count_}; }

  // Makes the last bytes a piece of their own, if they are only part of one.
  void split_off(size_t bytes) {
    iovec& last = list_[count_ - 1];
    if (bytes >= last.iov_len) return;
    last.iov_len -= bytes;
    list_[count_++] = {static_cast<char*>(last.iov_base) + last.iov_len, bytes};
  }

 private:
  std::array<iovec, kMaxSge + 3 + kBytesSentSingly> list_;
  size_t count_;
};

// Runs one system call whose length the peer may zero up to the moment that it starts.
template <typename Call>
int revocably(Activity& activity, iovec window, Call call) {
  activity.window.iov_base = window.iov_base;
  __atomic_store_n(&activity.window.iov_len, window.iov_len, __ATOMIC_SEQ_CST);
  if (activity.verdict == (activity.current | Activity::kCut)) return EACCES;
  const long copied = call();
  if (copied < 0) return errno;
  return static_cast<size_t>(copied) == window.iov_len ? 0 : EFAULT;
}

}  // namespace

int kernel_copy(const Peer& peer, Activity& activity, Direction direction,
                std::span<const iovec> local, uint64_t remote) {
  const bool to_peer = direction == Direction::kToPeer;
  size_t length = 0;
  for (const iovec& piece : local) length += piece.iov_len;
  const uint64_t end =
      to_peer ? remote + length
              : reinterpret_cast<uintptr_t>(local.back().iov_base) + local.back().iov_len;

  // A cache line changes hands as a whole, so the last two go one after the other.
  const size_t in_last_line = (end - 1) % kCacheLine + 1;
  Pieces pieces(local);
  if (in_last_line < kCacheLine) pieces.split_off(in_last_line + kCacheLine);
  pieces.split_off(in_last_line);

  if (peer.memory_file() < 0) {
    return revocably(activity, {reinterpret_cast<void*>(remote), length}, [&] {
      const auto copy = to_peer ? process_vm_writev : process_vm_readv;
      // As late as can be: while this process was stopped, the id may have passed to another.
      if (!peer.is_alive()) {
        errno = ESRCH;
        return ssize_t{-1};
      }
      return copy(peer.pid(), pieces.list().data(), pieces.list().size(), &activity.window, 1, 0);
    });
  }

  // This way ends in the kernel's memcpy, which writes twice unless it is given a single byte.
  for (size_t bytes = kBytesSentSingly; to_peer && bytes > 0; --bytes) pieces.split_off(bytes);
  for (const iovec& piece : pieces.list()) {
    const int error = revocably(activity, piece, [&] {
      return syscall(to_peer ? SYS_pwritev : SYS_preadv, peer.memory_file(), &activity.window, 1,
                     remote, 0);
    });
    if (error != 0) return error;
    remote += piece.iov_len;
  }
  return 0;
}

}  // namespace softhca
