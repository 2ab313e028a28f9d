// Moving bytes between this process and a peer with the kernel's help. It works for any region.
#pragma once

#include <span>

#include "softhca/peer.h"

namespace softhca {

enum class Direction { kToPeer, kFromPeer };

// Copies between non-empty local pieces and one run of the peer's addresses, with the order that
// ordered_copy gives. Each system call takes its length from the activity, where the peer can
// revoke it. Returns 0 or an errno.
int kernel_copy(const Peer& peer, Activity& activity, Direction direction,
                std::span<const iovec> local, uint64_t remote);

}  // namespace softhca
