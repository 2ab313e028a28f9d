// The record kept for each posted request, and the allocation-free containers that hold records.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <new>
#include <span>

namespace verbs_backend {

class WorkQueue;
struct Deferred;

// Operations beyond `ibv_wr_opcode`.
inline constexpr std::uint32_t kReceive = 128;
inline constexpr std::uint32_t kDatagramReceive = 129;

// A list with no empty entry.
using ScatterList = std::span<const ibv_sge>;

// What the program asked for. A device does not repeat all of it in a completion.
struct Summary {
  std::uint64_t id;
  std::uint32_t operation;
  std::uint32_t flags;   // `ibv_send_flags`, for receives too.
  std::uint64_t length;  // Of a send in bytes, and of a receive in list entries.

  bool is_receive() const { return operation >= kReceive; }
  bool is_signalled() const { return (flags & IBV_SEND_SIGNALED) != 0; }
};

// The `wr_id` that the device sees is the address of one of these.
struct Request {
  Request* next;
  WorkQueue* queue;
  Summary summary;
  Deferred* deferred;  // While it waits for the device.

  // While its completion waits for the program.
  ibv_wc completion;
  std::uint32_t slots_released;

  // A receive that may get a datagram is followed by its list, which says where the GRH is.
  ibv_sge* list() { return reinterpret_cast<ibv_sge*>(this + 1); }

  static Request& of(const ibv_wc& completion) {
    return *reinterpret_cast<Request*>(completion.wr_id);
  }
  std::uint64_t wr_id() const { return reinterpret_cast<std::uint64_t>(this); }
};

// A first-in, first-out list linked through `T::next`.
template <typename T>
class Fifo {
 public:
  Fifo() = default;
  Fifo(const Fifo&) = delete;
  Fifo& operator=(const Fifo&) = delete;

  bool empty() const { return head_ == nullptr; }
  T* front() const { return head_; }

  void push(T& item) {
    item.next = nullptr;
    *end_ = &item;
    end_ = &item.next;
  }

  T& pop() {
    T& item = *head_;
    head_ = item.next;
    if (head_ == nullptr) end_ = &head_;
    return item;
  }

  // Offers each item in turn to `take`, which returns true if it has taken the item for itself.
  template <typename Take>
  void extract(Take take) {
    T* item = head_;
    head_ = nullptr;
    end_ = &head_;
    while (item != nullptr) {
      T* const next = item->next;
      if (!take(*item)) push(*item);
      item = next;
    }
  }

 private:
  T* head_ = nullptr;
  T** end_ = &head_;
};

// Recycles objects linked through `T::next`, each followed by `extra` bytes. It grows to the most
// that were ever in use at once, and runs no destructors.
template <typename T>
class Pool {
 public:
  // Each object starts as a copy of `blank`.
  explicit Pool(const T& blank, std::size_t extra = 0)
      : blank_(blank), stride_((sizeof(T) + extra + alignof(T) - 1) / alignof(T) * alignof(T)) {}

  std::size_t capacity() const { return capacity_; }

  // Makes sure that `count` can be in use at once. Throws std::bad_alloc.
  void reserve(std::size_t count) {
    if (count > capacity_) grow(std::max(count - capacity_, std::min(capacity_, kLargestStep)));
  }

  T& next() const { return *free_; }
  T& take() {
    T& item = *free_;
    free_ = item.next;
    return item;
  }

  void give(T& item) {
    item.next = free_;
    free_ = &item;
  }

 private:
  static constexpr std::size_t kLargestStep = 1024;

  void grow(std::size_t count) {
    auto& slab = slabs_.emplace_front();
    slab = std::make_unique_for_overwrite<std::byte[]>(count * stride_);
    capacity_ += count;
    while (count-- > 0) give(*new (&slab[count * stride_]) T(blank_));
  }

  T* free_ = nullptr;
  std::size_t capacity_ = 0;
  const T blank_;
  const std::size_t stride_;
  std::forward_list<std::unique_ptr<std::byte[]>> slabs_;  // Growing it frees nothing.
};

}  // namespace verbs_backend
