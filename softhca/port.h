// The device's one port: its addresses, and which addresses lead to it.
#pragma once

#include <optional>

#include "softhca/context.h"

namespace softhca {

inline constexpr uint8_t kPort = 1;
inline constexpr uint16_t kFirstMulticastLid = 0xC000;
// Each attachment to a group holds a descriptor.
inline constexpr uint32_t kMaxAttachments = 256;

// 0 on RoCE.
uint16_t lid_of(const Context& context);
std::optional<ibv_gid_entry> gid_of(const Context& context, uint32_t index);

inline bool is_multicast(const ibv_gid& gid) { return gid.raw[0] == 0xFF; }
inline uint32_t bytes_in(ibv_mtu mtu) { return 128U << mtu; }

// Throws unless an address is well formed and names this port or a multicast group.
void check_address(const Context& context, const ibv_ah_attr& address);

}  // namespace softhca
