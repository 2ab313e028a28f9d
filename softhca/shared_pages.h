// Which of the program's pages live in the memory file, where peers reach them with no system call.
//
// Every region starts on kernel copy. Once that has cost about as much as moving the region would,
// a peer asks for it, and its pages become an extent. Regions that overlap share one. The caller
// holds the memory lock (see keys.h), so nothing here uses the heap.
#pragma once

#include <array>

#include "softhca/arena.h"
#include "softhca/memory_map.h"
#include "softhca/traffic.h"

namespace softhca {

class SharedPages {
 public:
  SharedPages(Arena& arena, Traffic& traffic);

  // The value of SharedKey::patience for a new region.
  int32_t patience_for(Range region) const;

  // Moves a region's pages if that is safe now, and otherwise tells peers when to ask again.
  void share(SharedKey& region);
  // Gives the region's extent back unless another region covers all of it: pages that are no longer
  // registered are the program's to free. Regions that remain can move again.
  void release(SharedKey& region);
  // Gives back every extent that overlaps a range. Their regions go on by kernel copy.
  void withdraw(Range range);

 private:
  class Freeze;

  SharedExtent& extent(uint64_t id) const { return header_.extents[id % SharedExtent::kCapacity]; }
  bool is_ours(const Mapping& mapping) const;
  bool is_intact(uint64_t id, Range pages) const;
  bool fills(const SharedKey& region, uint64_t id) const;
  bool is_movable(Range pages) const;
  uint64_t find_or_make_extent(SharedKey& region);
  uint64_t make_extent(Range pages);
  void dissolve(uint64_t id);

  Arena& arena_;
  SharedHeader& header_;
  Traffic& traffic_;
  const bool enabled_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
  uint64_t last_serial_ = 0;
  uint64_t shared_bytes_ = 0;
  std::array<uint32_t, SharedExtent::kCapacity> filling_regions_ = {};
};

}  // namespace softhca
