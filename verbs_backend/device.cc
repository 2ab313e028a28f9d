#include "verbs_backend/device.h"

#include <algorithm>
#include <cstring>

namespace verbs_backend {
namespace {

// Each entry is pinned memory on a NIC, twice over with its room in a CQ: 2 MiB at this depth, of
// the 8 that a user usually may lock. A CQ of a power of two would be rounded up to the next.
constexpr int kDeepestReceiveQueue = 16383;

std::unique_ptr<Port> open_port(const PortChoice& choice) {
  std::unique_ptr<Port> port;
  if (const PortError error = Port::open(choice, port); error != PortError::kNone) {
    throw Failure(error == PortError::kShortage ? EAGAIN : ENXIO, nullptr);
  }
  return port;
}

template <typename T>
Owned<T> own(T* object, int (*destroy)(T*), const char* action) {
  if (object == nullptr) throw Failure::from_errno(action);
  return {object, {destroy}};
}

}  // namespace

Device::Device(const PortChoice& choice)
    : port_(open_port(choice)),
      completion_events_(api(), context()),
      async_events_(api(), context(), port_->number()),
      helper_(api().idle_poll) {}

void Device::stop_threads() {
  completion_events_.thread().stop();
  async_events_.thread().stop();
  helper_.stop();
}

bool Device::is_in_handler() {
  return completion_events_.thread().is_current() || async_events_.thread().is_current();
}

Owned<ibv_pd> Device::allocate_pd() const {
  errno = 0;
  return own(api().alloc_pd(context()), api().dealloc_pd, "ibv_alloc_pd");
}

Owned<ibv_mr> Device::register_memory(ibv_pd* pd, void* address, std::size_t size,
                                      std::uint64_t start, unsigned access) const {
  errno = 0;
  return own(api().reg_mr_iova2(pd, address, size, start, access), api().dereg_mr, "ibv_reg_mr");
}

Owned<ibv_mw> Device::allocate_window(ibv_pd* pd) const {
  errno = 0;
  return own(ibv_alloc_mw(pd, IBV_MW_TYPE_1), ibv_dealloc_mw, "ibv_alloc_mw");
}

Owned<ibv_ah> Device::create_address(ibv_pd* pd, ibv_ah_attr address) const {
  complete_address(address);
  errno = 0;
  return own(api().create_ah(pd, &address), api().destroy_ah, "ibv_create_ah");
}

void Device::complete_address(ibv_ah_attr& address) const {
  address.port_num = port_->number();
  if (port_->complete_address(address) != PortError::kNone) throw Failure(EHOSTUNREACH, nullptr);
}

void Device::identify_sender(ibv_wc& completion, ScatterList buffer) const {
  if (!port_->is_ethernet() || completion.status != IBV_WC_SUCCESS) return;
  ibv_grh header{};
  std::span<std::byte> missing = std::as_writable_bytes(std::span(&header, 1));
  for (const ibv_sge& piece : buffer) {
    const std::size_t length = std::min<std::size_t>(piece.length, missing.size());
    std::memcpy(missing.data(), aliases_.locate(piece), length);
    missing = missing.subspan(length);
  }
  completion.slid = port_->sender_lid(completion, &header);
  if (port_->came_over_ipv4(&header)) completion.wc_flags &= ~IBV_WC_GRH;
}

std::uint32_t Device::max_list_entries() const {
  return std::min<std::uint32_t>(attributes().max_sge, kMaxListEntries);
}

std::uint32_t Device::receive_depth(std::uint32_t wanted, int device_limit) const {
  const int deepest = std::min({device_limit, attributes().max_cqe / 2, kDeepestReceiveQueue});
  return std::clamp<std::uint32_t>(wanted, 1, deepest);
}

// ConnectX to ConnectX-3, which the mlx4 driver serves.
bool Device::fails_empty_reads() const {
  constexpr std::uint32_t kMellanox = 0x02C9;
  const std::uint32_t part = attributes().vendor_part_id;
  return attributes().vendor_id == kMellanox &&
         ((part >= 0x1002 && part <= 0x1010) || (part >= 0x6340 && part <= 0x6778));
}

}  // namespace verbs_backend
