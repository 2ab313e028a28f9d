// A checked copy of a request's list, without the empty entries to which some NICs would give 2
// GiB.
#pragma once

#include <infiniband/verbs.h>
#include <vapi.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "verbs_backend/device.h"

namespace vapi {

class CleanList {
 public:
  template <typename Descriptor>
  VAPI_ret_t fill(const Descriptor& request, std::uint32_t most) {
    if (request.sg_lst_len > most) return VAPI_EINVAL_SG_NUM;
    if (request.sg_lst_len != 0 && request.sg_lst_p == nullptr) return VAPI_EINVAL_PARAM;
    for (const VAPI_sg_lst_entry_t& entry : std::span(request.sg_lst_p, request.sg_lst_len)) {
      add({entry.addr, entry.len & kLengthMask, entry.lkey});
    }
    return VAPI_OK;
  }

  // Inline data may come in any number of pieces, so it is joined into one.
  VAPI_ret_t join(const VAPI_sr_desc_t& send, std::span<std::byte> buffer) {
    if (send.sg_lst_len != 0 && send.sg_lst_p == nullptr) return VAPI_EINVAL_PARAM;
    std::uint32_t total = 0;
    for (const VAPI_sg_lst_entry_t& entry : std::span(send.sg_lst_p, send.sg_lst_len)) {
      const std::uint32_t length = entry.len & kLengthMask;
      if (length > buffer.size() - total) return VAPI_EINVAL_SG_NUM;
      if (length == 0) continue;
      if (entry.addr == 0) return VAPI_EINVAL_PARAM;
      std::memcpy(&buffer[total], reinterpret_cast<const void*>(entry.addr), length);
      total += length;
    }
    add({reinterpret_cast<std::uintptr_t>(buffer.data()), total, 0});
    return VAPI_OK;
  }

  std::span<ibv_sge> entries() { return {entries_.data(), count_}; }
  std::uint64_t bytes() const { return bytes_; }

 private:
  static constexpr std::uint32_t kLengthMask = 0x7FFF'FFFF;

  void add(const ibv_sge& entry) {
    if (entry.length != 0) entries_[count_++] = entry;
    bytes_ += entry.length;
  }

  std::array<ibv_sge, verbs_backend::kMaxListEntries> entries_;
  std::size_t count_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace vapi
