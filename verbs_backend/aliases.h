// Regions that requests name by another address than the process does, for the rare case in which
// the library itself reads a buffer.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

namespace verbs_backend {

// Deregistration takes its mutex, so nothing is allocated or freed under it.
class Aliases {
  using Shifts = std::multimap<std::uint32_t, std::uint64_t>;

 public:
  // While it lives, adding `shift` to an address that goes with `key` gives the process's own.
  class Entry {
   public:
    Entry(Aliases& aliases, std::uint32_t key, std::uint64_t shift) : aliases_(aliases) {
      Shifts::node_type node = Shifts{{key, shift}}.extract(key);
      const std::lock_guard lock(aliases_.mutex_);
      place_ = aliases_.shifts_.insert(std::move(node));
      aliases_.ever_used_ = true;
    }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() {
      Shifts::node_type node;
      const std::lock_guard lock(aliases_.mutex_);
      node = aliases_.shifts_.extract(place_);
    }

   private:
    Aliases& aliases_;
    Shifts::iterator place_;
  };

  const void* locate(const ibv_sge& buffer) const {
    std::uint64_t address = buffer.addr;
    if (ever_used_) {
      const std::lock_guard lock(mutex_);
      const auto found = shifts_.find(buffer.lkey);
      if (found != shifts_.end()) address += found->second;
    }
    return reinterpret_cast<const void*>(address);
  }

 private:
  mutable std::mutex mutex_;
  Shifts shifts_;
  std::atomic<bool> ever_used_ = false;
};

}  // namespace verbs_backend
