// What processes read and write in each other's shared memory.
//
// Each process (a node) owns one memory file. Its start is the arena, which holds these structures;
// far above lie the program's shared pages. Structures refer to each other by file offset, and all
// are valid when zero-filled. Lines that different processes write are kept apart.
#pragma once

#include <infiniband/verbs.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/uio.h>

#include <atomic>
#include <cstdint>

#include "softhca/range.h"

namespace softhca {

// Raise this with any change to this file, to the rings or to the messages of link.h.
inline constexpr uint32_t kProtocolVersion = 3;

inline constexpr size_t kCacheLine = 64;
// Processors fetch the lines next to one that they miss on.
inline constexpr size_t kApart = 4 * kCacheLine;
inline constexpr uint32_t kMaxSge = 32;
inline constexpr uint32_t kMaxMessage = 1U << 30;

// A QP number is the node's slot on the fabric and an index in that node. The first and last
// slots stay free, since they hold the special QPs' numbers and the multicast one.
inline constexpr uint32_t kSlots = 1024;
inline constexpr uint32_t kQpIndexBits = 14;
inline constexpr uint32_t kMaxQps = 1U << kQpIndexBits;
inline constexpr uint32_t kMulticastQpn = 0xFFFFFF;
constexpr uint32_t slot_of(uint32_t qpn) { return qpn >> kQpIndexBits & (kSlots - 1); }
constexpr uint32_t index_of(uint32_t qpn) { return qpn & (kMaxQps - 1); }

// A memory key is an index and a tag that changes when the index is reused.
inline constexpr uint32_t kKeyTagBits = 12;
inline constexpr uint32_t kMaxKeys = 1U << (32 - kKeyTagBits);

// Stand for a QP number where a key records who has used it.
inline constexpr uint32_t kNobody = 0;
inline constexpr uint32_t kAnybody = UINT32_MAX;

// A table that grows a page of entries at a time and never moves one.
template <typename T, uint32_t Capacity, uint32_t PerPage>
struct SharedTable {
  using Entry = T;
  static constexpr uint32_t kCapacity = Capacity;
  static constexpr uint32_t kPerPage = PerPage;

  std::atomic<uint32_t> size;
  std::atomic<uint64_t> pages[Capacity / PerPage];
};

// A memory region or window.
struct alignas(kCacheLine) SharedKey {
  // Rights beside ibv_access_flags. A window has no kLocalUse, and a revoked key has nothing.
  static constexpr uint32_t kLocalUse = 1U << 30;
  static constexpr uint32_t kRemoteUse = 1U << 31;

  std::atomic<uint64_t> grant;  // The key in the upper half, its rights in the lower.
  uint64_t iova;
  uint64_t length;
  uint64_t address;
  std::atomic<uint64_t> extent;  // The shared pages that hold it, if that extent still exists.
  uint32_t pd;
  // Whom revocation must wait for: kNobody, the one QP that has used the key, or kAnybody.
  std::atomic<uint32_t> remote_user;
  std::atomic<uint32_t> local_user;
  // Nanoseconds of kernel copy that may still be spent before shared pages are worth their cost.
  std::atomic<int32_t> patience;
  uint32_t times_wanted;
  uint32_t next_free;

  uint32_t key() const { return grant.load(std::memory_order_relaxed) >> 32; }
  Range range() const { return {address, address + length}; }
  uint64_t address_of(uint64_t some_iova) const { return address + (some_iova - iova); }
  bool covers(uint64_t first_iova, uint64_t bytes) const {
    return first_iova - iova <= length && bytes <= length - (first_iova - iova);
  }
};
static_assert(sizeof(SharedKey) == kCacheLine);

// A run of the program's pages that lives in the memory file. An id is never used again; it gives
// both the place in the table and the file offset. Offsets are far apart because mremap may grow a
// mapping past its extent.
struct SharedExtent {
  static constexpr uint32_t kCapacity = 1024;
  static constexpr uint32_t kOffsetBits = 38;
  static constexpr uint64_t offset_of(uint64_t id) { return id / kCapacity << kOffsetBits; }

  std::atomic<uint64_t> id;
  Range range;
};

// What a QP is doing to a peer right now. See traffic.h.
struct alignas(kCacheLine) Activity {
  static constexpr uint64_t kSerialStep = uint64_t{1} << 24;
  // In `verdict`: it touches memory that it has lost, as opposed to having to look again.
  static constexpr uint64_t kCut = uint64_t{1} << 63;

  std::atomic<uint64_t> current;  // 0, or a serial number plus the target's QP number.
  std::atomic<uint64_t> verdict;  // The target's word on a stopped operation: its `current`.
  std::atomic<uint64_t> begin;    // The target's addresses that the operation may touch.
  std::atomic<uint64_t> end;
  iovec window;  // Passed to the kernel from here, so that the target can zero its length.
  uint64_t serial;
};

// What senders need to know of a QP. They keep a copy for as long as its gate does not change.
struct QpTerms {
  uint64_t receive_queue;
  uint64_t receive_cq;
  uint32_t type;
  uint32_t pd;
  uint32_t access;
  uint32_t qkey;
  uint32_t dest_qpn;
  uint32_t psn;
  uint32_t rnr_timer;
  uint32_t read_depth;

  bool operator==(const QpTerms&) const = default;
};

// Why a sender has put a QP into the error state.
enum class Fault : uint32_t { kNone, kBadReceive, kInvalidRequest, kAccessViolation };

struct SharedQp {
  std::atomic<uint64_t> gate;   // Odd while the QP takes traffic; changes with `terms`.
  std::atomic<uint64_t> birth;  // Tells apart the QPs that had this number; 0 when free.
  std::atomic<ibv_qp_state> state;
  std::atomic<Fault> fault;
  std::atomic<bool> reached_in_rtr;  // A message has come before the QP was ready to send.
  uint32_t next_free;
  QpTerms terms;
  Activity activity;
};

struct SharedHeader {
  // A robust mutex that the node holds for life: the kernel clears it before the PID is reused.
  pthread_mutex_t life;
  std::atomic<uint32_t> frozen;  // Pages are being moved, so stay away.
  uint64_t id;
  alignas(kCacheLine) std::atomic<uint32_t> wanted_key;  // A region that has run out of patience.
  alignas(kCacheLine) pthread_mutex_t atomics[16];       // Chosen by address.
  SharedTable<SharedQp, kMaxQps, 64> qps;
  SharedTable<SharedKey, kMaxKeys, 1024> keys;
  SharedExtent extents[SharedExtent::kCapacity];

  bool alive() const {
    return (__atomic_load_n(&life.__data.__lock, __ATOMIC_RELAXED) & FUTEX_TID_MASK) != 0;
  }
  bool has_extent(uint64_t id) const {
    return id != 0 &&
           extents[id % SharedExtent::kCapacity].id.load(std::memory_order_acquire) == id;
  }
};

}  // namespace softhca
