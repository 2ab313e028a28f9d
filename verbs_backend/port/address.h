// IP addresses in the form that GIDs have, and the numbers that settings hold.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace verbs_backend {

// An IPv6 address, or an IPv4 one as ::ffff:a.b.c.d.
struct Address {
  static Address of(const ibv_gid& gid) { return std::bit_cast<Address>(gid); }
  static Address of_ipv4(std::uint32_t number);
  static std::optional<Address> parse(std::string_view text);

  ibv_gid gid() const { return std::bit_cast<ibv_gid>(*this); }
  std::uint32_t ipv4() const;
  std::string text() const;

  bool is_ipv4() const { return *this == of_ipv4(ipv4()); }
  bool is_zero() const { return *this == Address{}; }
  bool is_link_local() const { return bytes[0] == 0xFE && (bytes[1] & 0xC0) == 0x80; }
  bool is_unicast() const;

  auto operator<=>(const Address&) const = default;

  std::array<std::uint8_t, 16> bytes{};
};

// Decimal, or hexadecimal after "0x". Nothing if `text` is no number or is above `most`.
std::optional<std::uint32_t> parse_number(std::string_view text, std::uint32_t most);

}  // namespace verbs_backend
