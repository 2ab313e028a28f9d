// This node's memory keys: granting them, and revoking them for good.
//
// Programs deregister memory from inside their allocator's hooks, which any free or munmap of ours
// may run. So revoking takes only the memory lock, and nothing is freed or unmapped under that.
#pragma once

#include <mutex>

#include "softhca/arena.h"
#include "softhca/memory_map.h"
#include "softhca/shared_pages.h"
#include "softhca/traffic.h"

namespace softhca {

// What a key opens.
struct Grant {
  uint32_t pd = 0;
  uint32_t rights = 0;
  Range range;
  uint64_t iova = 0;
};

class Keys {
 public:
  Keys(Arena& arena, Traffic& traffic);

  // A new key. The memory must be mapped with the rights that it is granted.
  uint32_t add(const Grant& grant);
  // Revokes a key and reuses its entry for another with the same index.
  void replace(uint32_t old_key, uint32_t new_key, const Grant& grant);
  // When this returns, nothing will touch the memory through the key again.
  void remove(uint32_t key);

  // Shuts out stopped peers that were in the middle of writing to a range.
  void withdraw_shared_pages(Range range);

  // For the program's own calls: moves a region that a peer has asked for to shared pages.
  void serve_peers() {
    if (wanted_key_.load(std::memory_order_relaxed) != 0) [[unlikely]]
      share_wanted_region();
  }

  // A child must not share its parent's pages. The lock is held until one of the others is called.
  void before_fork();
  void after_fork_in_parent() { mutex_.unlock(); }
  void after_fork_in_child() { protection_.close_file(); }

 private:
  void publish(uint32_t key, const Grant& grant);
  void revoke(SharedKey& entry);
  void share_wanted_region();

  std::atomic<uint32_t>& wanted_key_;
  Arena& arena_;
  Traffic& traffic_;
  ProtectionCheck protection_;
  // So that a key of an earlier process in this slot opens nothing here.
  const uint32_t first_tag_ = random_number();

  std::mutex mutex_;
  EntryPool<decltype(SharedHeader::keys)> entries_;
  SharedPages pages_;
};

}  // namespace softhca
