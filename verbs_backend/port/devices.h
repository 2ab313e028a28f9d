// The host's devices. This is the one place that tells libibverbs from the embedded device.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <string>
#include <vector>

#include "verbs_backend/port/port.h"

namespace verbs_backend {

extern const char* const kEmbeddedDevice;
inline constexpr std::uint32_t kSoftRoceVendor = 0xFFFFFF;

// The RDMA devices that libibverbs or the kernel knows, usable or not, in natural order.
std::vector<std::string> nic_names();

const VerbsApi& api_of(const PortChoice& choice);

// Throws Obstacle.
ibv_context* open_device(const PortChoice& choice);

}  // namespace verbs_backend
