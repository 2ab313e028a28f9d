// The way from one of this node's QPs to another QP.
#pragma once

#include <memory>

#include "softhca/completion_ring.h"
#include "softhca/peer.h"
#include "softhca/receive_ring.h"

namespace softhca {

// How an attempt to deliver a request ended. The lower values are those of ibv_wc_status.
enum class Outcome : uint32_t {
  kDone = IBV_WC_SUCCESS,
  kGone = IBV_WC_RETRY_EXC_ERR,
  // Nothing has happened yet, and it can be tried again at once after a step of the sender's:
  kUnbound = 256,
  kUnmapped,
  kDisturbed,
  // Or later:
  kBusy,
  kConnecting,
  kNoReceive,
  kNoAnswer,
};

constexpr Outcome failure(ibv_wc_status status) { return static_cast<Outcome>(status); }
constexpr bool is_final(Outcome outcome) { return outcome < Outcome::kUnbound; }

// What a sender says of itself.
struct Credentials {
  uint32_t qpn;
  uint32_t type;
  uint32_t psn;
};

struct Route {
  // Brings the fields below up to date. kDone if the target takes this sender's traffic.
  Outcome bind(const Credentials& sender);
  // Lets go of the peer.
  void clear() { *this = {.qpn = qpn}; }

  uint32_t qpn = 0;
  std::shared_ptr<Peer> peer = nullptr;

  // Valid while the target's gate has this value, which is odd.
  uint64_t gate = 0;
  SharedQp* target = nullptr;
  ArenaView* arena = nullptr;
  SharedHeader* header = nullptr;
  ReceiveRing* receives = nullptr;
  CompletionRing* completions = nullptr;
  uint64_t next_receive = 0;  // Of a queue that has no other sender.
  QpTerms terms = {};

  SharedKey* recent_local_key = nullptr;
  SharedKey* recent_remote_key = nullptr;

  // A connection is to one QP, not to whichever has its number later.
  uint64_t birth = 0;
  uint64_t unmapped_extent = 0;  // Goes with Outcome::kUnmapped.
};

}  // namespace softhca
