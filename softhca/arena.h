// The part of a node's memory file that holds its tables and rings.
//
// It is mapped in segments of doubling size as they are needed, so that address space and file
// size follow use and no pointer into it ever moves.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "base/unique_fd.h"
#include "softhca/failure.h"
#include "softhca/layout.h"

namespace softhca {

// The memory file's name, as /proc/self/maps shows it after "/memfd:".
inline constexpr char kMemoryFileName[] = "softhca";

// Any node's arena, as mapped by this process.
class ArenaView {
 public:
  explicit ArenaView(base::UniqueFd file);
  ArenaView(const ArenaView&) = delete;
  ArenaView& operator=(const ArenaView&) = delete;
  ~ArenaView();

  int file() const { return file_.get(); }
  void close_file() { file_.reset(); }
  SharedHeader& header() const { return *header_; }

  // Null if the segment cannot be mapped.
  template <typename T>
  T* at(uint64_t offset) {
    const unsigned segment = segment_of(offset);
    uintptr_t origin = origins_[segment].load(std::memory_order_acquire);
    if (origin == 0) [[unlikely]] {
      origin = map(segment);
      if (origin == 0) return nullptr;
    }
    return reinterpret_cast<T*>(origin + offset);
  }

  // Null for an index that the table has never held.
  template <typename Table>
  typename Table::Entry* find(const Table& table, uint32_t index) {
    const uint64_t page = table.pages[index / Table::kPerPage].load(std::memory_order_acquire);
    using Entry = typename Table::Entry;
    return page != 0 ? at<Entry>(page + index % Table::kPerPage * sizeof(Entry)) : nullptr;
  }
  SharedKey* find_key(uint32_t key) { return find(header_->keys, key >> kKeyTagBits); }
  SharedQp* find_qp(uint32_t qpn) { return find(header_->qps, index_of(qpn)); }

 protected:
  static constexpr unsigned kFirstSegmentBits = 20;
  static constexpr unsigned kSegments = SharedExtent::kOffsetBits - kFirstSegmentBits + 1;

  static unsigned segment_of(uint64_t offset) {
    return std::bit_width(offset | ((1U << kFirstSegmentBits) - 1)) - kFirstSegmentBits;
  }
  static Range bounds_of(unsigned segment) {
    const uint64_t end = uint64_t{1} << (kFirstSegmentBits + segment);
    return {segment == 0 ? 0 : end / 2, end};
  }

 private:
  uintptr_t map(unsigned segment);

  SharedHeader* header_ = nullptr;
  // Where offset 0 would be if each segment's mapping reached down to it.
  std::array<std::atomic<uintptr_t>, kSegments> origins_ = {};
  std::mutex mapping_;
  base::UniqueFd file_;
};

// Maps part of a memory file for this process alone, not its children. Null on failure.
void* map_shared(int file, uint64_t offset, uint64_t length, int extra_flags = 0);

// This node's own arena.
class Arena : public ArenaView {
 public:
  // Zero-filled pages that go back to the system when the block is destroyed.
  class Block {
   public:
    Block(Arena& arena, uint64_t bytes);
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();

    uint64_t offset() const { return place_.begin; }
    template <typename T>
    T& as() const {
      return *arena_.at<T>(offset());
    }
    // A stopped peer may yet write here, so the place must not be used again.
    void abandon() { abandoned_ = true; }

   private:
    Arena& arena_;
    Range place_;
    bool abandoned_ = false;
  };

  Arena();
  ~Arena();

  // Room that is never given back. Uses no heap, so the holder of any lock may call it.
  uint64_t extend(uint64_t bytes);
  // Makes the file at least this long.
  void reserve(uint64_t size);
  // Frees the memory behind part of the file, which then reads as zeros.
  void discard(Range offsets) const;

 private:
  std::mutex growing_;
  uint64_t top_ = 0;
  std::mutex sizing_;
  uint64_t file_size_ = 0;
  std::mutex recycling_;
  std::map<uint64_t, std::vector<uint64_t>> free_by_size_;
  std::atomic<bool> has_abandoned_blocks_ = false;
};

// Hands out the entries of one of this node's tables. The caller serialises.
template <typename Table>
class EntryPool {
 public:
  using Entry = typename Table::Entry;
  // A freed entry rests behind this many others, so that a stale number stays wrong for long.
  static constexpr uint32_t kResting = Table::kPerPage;

  EntryPool(Arena& arena, Table& table) : arena_(arena), table_(table) {}

  Entry& operator[](uint32_t index) const { return *arena_.find(table_, index); }

  uint32_t acquire() {
    const uint32_t size = table_.size;
    if (free_count_ > kResting || (free_count_ > 0 && size == Table::kCapacity)) {
      --free_count_;
      return std::exchange(oldest_free_, (*this)[oldest_free_].next_free);
    }
    require(size < Table::kCapacity, ENOMEM);
    if (size % Table::kPerPage == 0) {
      table_.pages[size / Table::kPerPage] = arena_.extend(Table::kPerPage * sizeof(Entry));
    }
    return table_.size++;
  }

  void release(uint32_t index) {
    (free_count_++ == 0 ? oldest_free_ : (*this)[newest_free_].next_free) = index;
    newest_free_ = index;
  }

 private:
  Arena& arena_;
  Table& table_;
  uint32_t free_count_ = 0;
  uint32_t oldest_free_ = 0;
  uint32_t newest_free_ = 0;
};

uint64_t page_size();
inline Range whole_pages(Range range) {
  const uint64_t mask = page_size() - 1;
  return {range.begin & ~mask, (range.end + mask) & ~mask};
}

uint64_t random_number();

}  // namespace softhca
