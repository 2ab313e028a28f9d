// The memory on both sides of one attempt at a request, and the copying between them.
//
// The steps are: gather() the local buffers, reach() the remote ones, commit(), copy(). Nothing has
// happened before commit() succeeds, so until then the attempt can be dropped.
#pragma once

#include <array>
#include <span>

#include "softhca/kernel_copy.h"
#include "softhca/mark.h"

namespace softhca {

class Operation {
 public:
  Operation(const Poster& poster, Route& route)
      : poster_(poster), route_(route), mark_(poster, route) {}

  const Mark& mark() const { return mark_; }
  uint64_t length() const { return length_; }
  uint64_t first_remote_address() const { return remote_[0].begin; }

  // Adds local memory that needs no key.
  void include(const void* address, uint32_t length);
  bool gather(const ibv_sge& buffer, uint32_t rights);
  // Checks a buffer of the peer's, and adds its bytes from `skip` up to `used`.
  bool reach(const Access& access, uint32_t skip, uint32_t used);
  // Chooses the way to each remote piece and declares them.
  Outcome commit();

  // These return 0 or an errno. The second is between the first remote piece and `local`.
  int copy(Direction direction);
  int copy(Direction direction, const iovec& local);
  // Fills the local buffers from memory of the device's own.
  void scatter(const void* from) const;

 private:
  struct Remote {
    uint64_t begin;
    uint32_t length;
    uint32_t key;
    SharedKey* entry;
    char* shared;  // Where it is mapped here, if it is.

    Range range() const { return {begin, begin + length}; }
  };

  std::span<Remote> remotes() { return {remote_.data(), remotes_}; }
  bool keys_hold_after_fence();
  int copy(Direction direction, std::span<const iovec> parts, const Remote& piece);
  void wear_patience(const Remote& piece) const;

  const Poster& poster_;
  Route& route_;
  const Mark mark_;
  uint64_t length_ = 0;
  uint32_t locals_ = 0;
  uint32_t remotes_ = 0;
  std::array<iovec, kMaxSge + 1> local_;  // A GRH comes before a datagram's own buffers.
  std::array<Remote, kMaxSge> remote_;
};

}  // namespace softhca
