// The objects behind the handles.
#pragma once

#include <vapi.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "vapi/handle_table.h"
#include "verbs_backend/completion_queue.h"
#include "verbs_backend/queue_pair.h"
#include "verbs_backend/receive_queue.h"

namespace vapi {

using verbs_backend::Owned;
using Guard = base::BiasedLock::Guard;

template <typename HandleType, std::uint64_t Kind, VAPI_ret_t Invalid, typename LockType = NoLock>
struct ObjectOfKind : Object {
  using Object::Object;
  using Handle = HandleType;
  using Locks = LockType;
  static constexpr std::uint64_t kKind = Kind;
  static constexpr VAPI_ret_t kInvalid = Invalid;
};

struct Pd : ObjectOfKind<VAPI_pd_hndl_t, 1, VAPI_EINVAL_PD_HNDL> {
  using ObjectOfKind::ObjectOfKind;

  Owned<ibv_pd> pd;
  std::atomic<std::int64_t> addresses_left = 0;

  // A window is bound to a region by its key. Guarded by the registry's mutex.
  std::multimap<VAPI_lkey_t, VAPI_mr_hndl_t> bindable_regions;
};

struct Mr : ObjectOfKind<VAPI_mr_hndl_t, 2, VAPI_EINVAL_MR_HNDL> {
  using ObjectOfKind::ObjectOfKind;
  ~Mr();
  void leave_device();

  Use<Pd> pd;
  Owned<ibv_mr> mr;
  std::optional<verbs_backend::Aliases::Entry> alias;
  void* memory = nullptr;  // A shared region can go by another address.
  VAPI_mr_t description{};
  std::optional<decltype(Pd::bindable_regions)::iterator> bindable;
};

struct Mw : ObjectOfKind<VAPI_mw_hndl_t, 3, VAPI_EINVAL_MW_HNDL> {
  using ObjectOfKind::ObjectOfKind;

  Use<Pd> pd;
  VAPI_pd_hndl_t pd_handle = 0;
  std::mutex mutex;  // Taken before a CQ's lock.
  VAPI_rkey_t key = 0;
  Use<Mr> region;
  Owned<ibv_mw> mw;
};

// Its lock is taken after a CQ's.
struct Ah : ObjectOfKind<VAPI_ud_av_hndl_t, 4, VAPI_EINVAL_AV_HNDL, OwnLock> {
  Ah(std::shared_ptr<Hca> owner, Use<Pd> domain, VAPI_pd_hndl_t domain_handle,
     base::BiasedLock& own_lock);
  ~Ah();

  const Use<Pd> pd;
  const VAPI_pd_hndl_t pd_handle;
  base::BiasedLock& lock;
  VAPI_ud_av_t vector{};
  ibv_ah* ah = nullptr;
  std::shared_ptr<verbs_backend::Retained>
      ah_owner;  // Shared with the sends that wait in software.
};

struct Cq : ObjectOfKind<VAPI_cq_hndl_t, 5, VAPI_EINVAL_CQ_HNDL, OwnLock> {
  Cq(std::shared_ptr<Hca> owner, base::BiasedLock& lock, std::uint32_t entries, Handle handle)
      : ObjectOfKind(std::move(owner)), queue(hca->device, lock, entries, handle), size(entries) {}

  struct Listening {
    Use<Cq> use;
    std::shared_ptr<verbs_backend::CompletionListener> listener;
    std::shared_ptr<verbs_backend::CompletionWaiter> waiter;  // If that is what the listener is.
  };

  verbs_backend::CompletionQueue queue;
  Listening listening;  // Guarded by the queue's lock.
  std::atomic<std::uint32_t> size;
  std::atomic<void*> private_context = nullptr;
};

struct Srq : ObjectOfKind<VAPI_srq_hndl_t, 6, VAPI_EINVAL_SRQ_HNDL, OwnLock> {
  using ObjectOfKind::ObjectOfKind;

  Use<Pd> pd;
  VAPI_srq_attr_t attributes{};
  std::unique_ptr<verbs_backend::SharedReceiveQueue> queue;
};

// A queue pair goes by the locks of its CQs, which live in their slots and so are never freed.
struct QpLocks {
  QpLocks();
  void pass_through() const;
  base::BiasedLock& sends() const { return *send.load(std::memory_order_acquire); }
  base::BiasedLock& receives() const { return *receive.load(std::memory_order_acquire); }

  std::atomic<base::BiasedLock*> send;
  std::atomic<base::BiasedLock*> receive;
};

struct Qp : ObjectOfKind<VAPI_qp_hndl_t, 7, VAPI_EINVAL_QP_HNDL, QpLocks> {
  struct Parts {
    Use<Pd> pd;
    Use<Cq> send_cq;
    Use<Cq> receive_cq;
    Use<Srq> srq;
  };
  struct Membership {
    Use<Qp> use;
    IB_lid_t lid;
  };

  Qp(std::shared_ptr<Hca> owner, Parts used, const VAPI_qp_init_attr_t& requested,
     VAPI_srq_hndl_t srq, const verbs_backend::QueuePair::Options& options);

  bool is_datagram() const { return initial.ts_type == VAPI_TS_UD; }
  unsigned send_flags(std::uint32_t comp_type) const {
    return (comp_type & unsignalled_send_bits) == 0 ? IBV_SEND_SIGNALED : 0;
  }
  bool signals_receive(std::uint32_t comp_type) const {
    return (comp_type & unsignalled_receive_bits) == 0;
  }

  // Opcodes below this need nothing but an address and a key, on this transport.
  const std::uint32_t plain_opcodes;
  // A request is signalled if its `comp_type` has none of these bits.
  const std::uint32_t unsignalled_send_bits;
  const std::uint32_t unsignalled_receive_bits;

  const Parts parts;
  verbs_backend::QueuePair pair;
  const VAPI_qp_init_attr_t initial;  // With the capacities granted.
  const VAPI_srq_hndl_t srq_handle;
  std::atomic<void*> private_context = nullptr;

  std::mutex mutex;             // Guards the rest, and is taken before a CQ's lock.
  VAPI_qp_attr_t attributes{};  // As the program set them.
  VAPI_qp_attr_mask_t attributes_set = 0;
  std::map<std::array<std::uint8_t, sizeof(IB_gid_t)>, Membership> groups;
};

inline constexpr auto kOwnLock = [](OwnLock& locks) -> auto& { return locks.lock; };
inline constexpr auto kSendLock = [](QpLocks& locks) -> auto& { return locks.sends(); };
inline constexpr auto kReceiveLock = [](QpLocks& locks) -> auto& { return locks.receives(); };

// The data path's lookup: calls `body` with the object, under the lock that `choose` picks from its
// slot's.
template <typename T, typename Choose, typename Body>
VAPI_ret_t with_locked(VAPI_hca_hndl_t hca, std::uint64_t handle, Choose choose, Body body) {
  if (auto* const slot = table<T>.peek(handle)) [[likely]] {
    const Guard guard(choose(slot->locks));
    if (slot->holds(hca, handle)) [[likely]]
      return body(*slot->object);
  }
  return blame_handle(hca, T::kInvalid);
}

// The same for the usual case of the busiest verbs, shaped to need few registers. It calls `body`
// if this thread has the lock's bias, calls are not traced and the object `is_usual`. Anything else
// is left to `general`.
template <typename T, typename Choose, typename IsUsual, typename Body, typename General>
VAPI_ret_t try_usual_case(VAPI_hca_hndl_t hca, std::uint64_t handle, Choose choose,
                          IsUsual is_usual, Body body, General general) {
  struct Entered {
    ~Entered() { lock.leave_biased(); }
    base::BiasedLock& lock;
  };
  if (auto* const slot = table<T>.peek(handle)) [[likely]] {
    if (base::BiasedLock& lock = choose(slot->locks); lock.try_enter_biased()) [[likely]] {
      const Entered entered{lock};
      if (slot->holds_untraced(hca, handle) && is_usual(*slot->object)) [[likely]]
        return body(*slot->object);
    }
  }
  return general();
}

}  // namespace vapi
