// Handles, and the tables that turn them into objects.
//
// A handle is a slot's index, the kind of object, and the slot's generation. Slots are never
// freed, so any value at all can be looked up safely.
//
// Control calls look objects up under the registry's mutex and then share their ownership. The
// data path takes only the lock that the slot names, and checks the handle under it. Removal
// invalidates the handle and then passes through that lock.
#pragma once

#include <vapi.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "base/biased_lock.h"
#include "base/log.h"
#include "vapi/call.h"
#include "vapi/hca.h"

namespace vapi {

inline constexpr std::uint32_t kMaxHandles = 1 << 20;

// What a handle can name. Each kind also has `Handle`, `Locks`, `kKind` and `kInvalid`.
struct Object {
  explicit Object(std::shared_ptr<Hca> owner) : hca(std::move(owner)) {}

  // A kind whose destruction the device may refuse does it here, and throws if it fails.
  void leave_device() {}

  const std::shared_ptr<Hca> hca;
  std::atomic<std::uint32_t> dependants = 0;
};

struct EndUse {
  void operator()(Object* used) const { --used->dependants; }
};

// While one of these names an object, destroying that object gives VAPI_EBUSY.
template <typename T>
using Use = std::unique_ptr<T, EndUse>;

// The `Locks` of an object that the data path never sees.
struct NoLock {
  void pass_through() {}
};

// The `Locks` of an object with a lock to itself.
struct OwnLock {
  void pass_through() { const base::BiasedLock::Guard guard(lock); }
  alignas(64) base::BiasedLock lock;
};

template <typename T>
class HandleTable {
 public:
  struct Slot {
    // Under one of `locks`, a true result keeps `object` in place.
    bool holds(VAPI_hca_hndl_t owner, std::uint64_t wanted) const {
      return handle.load(std::memory_order_acquire) == wanted &&
             hca.load(std::memory_order_relaxed) == owner;
    }

    bool holds_untraced(VAPI_hca_hndl_t owner, std::uint64_t wanted) const {
      return untraced_handle.load(std::memory_order_acquire) == wanted &&
             hca.load(std::memory_order_relaxed) == owner;
    }

    std::atomic<std::uint64_t> handle;
    std::atomic<std::uint64_t> untraced_handle;  // Invalid if calls are traced, to save a test.
    std::atomic<VAPI_hca_hndl_t> hca;
    std::uint32_t index;
    std::uint64_t generation;
    std::shared_ptr<T> object;
    Slot* next_free;
    [[no_unique_address]] typename T::Locks locks;
  };

  // A slot for an object that is being made, given back unless the object is published.
  class Reservation {
   public:
    Reservation(HandleTable& table, VAPI_hca_hndl_t hca) : table_(table), hca_(find_hca(hca)) {
      slot_ = table.take_slot(*hca_);
    }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation() {
      if (slot_ != nullptr) table_.recycle(*slot_, *hca_);
    }

    const std::shared_ptr<Hca>& hca() const { return hca_; }
    typename T::Locks& locks() const { return slot_->locks; }
    typename T::Handle handle() const {
      return slot_->generation << kGenerationShift | T::kKind << kKindShift | slot_->index;
    }

    typename T::Handle publish(std::shared_ptr<T> object) {
      const typename T::Handle published = handle();
      slot_->object = std::move(object);
      slot_->hca = hca_->handle;
      validate(*std::exchange(slot_, nullptr), published);
      return published;
    }

   private:
    HandleTable& table_;
    const std::shared_ptr<Hca> hca_;
    Slot* slot_ = nullptr;
  };

  Reservation reserve(VAPI_hca_hndl_t hca) { return {*this, hca}; }

  // The slot that `handle` would be in, or null. It takes no lock.
  Slot* peek(std::uint64_t handle) const {
    Chunk* const chunk =
        directory_[handle % kMaxHandles / kChunkSize].load(std::memory_order_acquire);
    return chunk != nullptr ? &chunk->slots[handle % kChunkSize] : nullptr;
  }

  // The rest throw Refusal for a handle that is not valid.

  std::shared_ptr<T> find(VAPI_hca_hndl_t hca, std::uint64_t handle) const {
    std::unique_lock lock(registry_mutex());
    return valid_slot(lock, hca, handle).object;
  }

  Use<T> use(VAPI_hca_hndl_t hca, std::uint64_t handle) const {
    std::unique_lock lock(registry_mutex());
    T* const object = valid_slot(lock, hca, handle).object.get();
    ++object->dependants;
    return Use<T>(object);
  }

  // For objects that the data path never sees.
  void replace(VAPI_hca_hndl_t hca, std::uint64_t handle, std::shared_ptr<T> object) {
    Slot& slot = withdraw(hca, handle);
    slot.object.swap(object);
    validate(slot, handle);
  }

  void remove(VAPI_hca_hndl_t hca, std::uint64_t handle) {
    Slot& slot = withdraw(hca, handle);
    const std::shared_ptr<Hca> owner = slot.object->hca;
    slot.object.reset();
    recycle(slot, *owner);
  }

  // In the child of a fork, where the objects are the parent's and any lock may be held for good.
  void abandon() {
    for (std::uint32_t i = 0; i < chunk_count_; ++i) directory_[i] = nullptr;
    first_generation_ = last_generation_ + 1;
    chunk_count_ = free_count_ = 0;
    first_free_ = last_free_ = nullptr;
  }

 private:
  static constexpr int kKindShift = 20;
  static constexpr int kGenerationShift = 24;
  static constexpr std::uint32_t kChunkSize = 256;

  // A region's handle has room for only 8 bits of generation, so slots rest before they are reused.
  static constexpr std::uint32_t kRestingSlots = 1024;

  struct Chunk {
    std::array<Slot, kChunkSize> slots;
    Chunk* previous;  // Keeps abandoned chunks in the sight of leak checkers.
  };

  static void validate(Slot& slot, std::uint64_t handle) {
    if (base::log_level() != base::LogLevel::kTrace) slot.untraced_handle = handle;
    slot.handle = handle;
  }

  // No handle with this value leads to the slot.
  static void invalidate(Slot& slot) {
    slot.handle = slot.untraced_handle = ~std::uint64_t{slot.index};
  }

  // Throwing allocates, so these unlock first.
  Slot& valid_slot(std::unique_lock<std::mutex>& lock, VAPI_hca_hndl_t hca,
                   std::uint64_t handle) const {
    Slot* const slot = peek(handle);
    if (slot != nullptr && slot->holds(hca, handle)) return *slot;
    lock.unlock();
    throw Refusal{blame_handle(hca, T::kInvalid)};
  }

  // Puts an object out of everyone's reach, unless it is in use or the device will not let it go.
  Slot& withdraw(VAPI_hca_hndl_t hca, std::uint64_t handle) {
    std::unique_lock lock(registry_mutex());
    Slot& slot = valid_slot(lock, hca, handle);
    const bool is_unused = slot.object->dependants == 0;
    if (is_unused) invalidate(slot);
    lock.unlock();
    require(is_unused, VAPI_EBUSY);

    slot.locks.pass_through();
    try {
      slot.object->leave_device();
    } catch (...) {
      validate(slot, handle);
      throw;
    }
    return slot;
  }

  Slot* take_slot(Hca& hca) {
    std::unique_ptr<Chunk> fresh;
    std::unique_lock lock(registry_mutex());
    if (wants_chunk()) {
      lock.unlock();
      fresh = std::make_unique<Chunk>();
      lock.lock();
      if (wants_chunk()) add_chunk(*fresh.release());
    }
    if (hca.references == 0 || free_count_ == 0) {
      const VAPI_ret_t code = hca.references == 0 ? VAPI_EINVAL_HCA_HNDL : VAPI_EAGAIN;
      lock.unlock();
      throw Refusal{code};
    }
    ++hca.objects;
    --free_count_;
    Slot* const slot = std::exchange(first_free_, first_free_->next_free);
    last_generation_ = std::max(last_generation_, slot->generation);
    return slot;
  }

  // Unused slots come first in the list, so it is time for more when a resting one is next.
  bool wants_chunk() const {
    if (chunk_count_ == directory_.size()) return false;
    return free_count_ == 0 ||
           (free_count_ < kRestingSlots && first_free_->generation != first_generation_);
  }

  void add_chunk(Chunk& chunk) {
    for (std::uint32_t i = kChunkSize; i-- > 0; ++free_count_) {
      Slot& slot = chunk.slots[i];
      slot.index = chunk_count_ * kChunkSize + i;
      slot.generation = first_generation_;
      invalidate(slot);
      if (free_count_ == 0) last_free_ = &slot;
      slot.next_free = std::exchange(first_free_, &slot);
    }
    chunk.previous = std::exchange(newest_chunk_, &chunk);
    directory_[chunk_count_++] = &chunk;
  }

  void recycle(Slot& slot, Hca& hca) {
    const std::lock_guard lock(registry_mutex());
    --hca.objects;
    ++slot.generation;
    slot.next_free = nullptr;
    (free_count_++ == 0 ? first_free_ : last_free_->next_free) = &slot;
    last_free_ = &slot;
  }

  std::array<std::atomic<Chunk*>, kMaxHandles / kChunkSize> directory_{};
  std::uint32_t chunk_count_ = 0;
  std::uint32_t free_count_ = 0;
  Slot* first_free_ = nullptr;
  Slot* last_free_ = nullptr;
  Chunk* newest_chunk_ = nullptr;
  std::uint64_t first_generation_ = 0;
  std::uint64_t last_generation_ = 0;
};

template <typename T>
[[gnu::visibility("hidden")]] inline constinit HandleTable<T> table;

}  // namespace vapi
