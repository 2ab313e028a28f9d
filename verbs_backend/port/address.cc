#include "verbs_backend/port/address.h"

#include <arpa/inet.h>

#include <charconv>
#include <cstring>

#include "base/settings.h"

namespace verbs_backend {
namespace {

constexpr std::size_t kIpv4Offset = 12;

}  // namespace

Address Address::of_ipv4(std::uint32_t number) {
  Address address;
  address.bytes[kIpv4Offset - 2] = address.bytes[kIpv4Offset - 1] = 0xFF;
  number = htonl(number);
  std::memcpy(&address.bytes[kIpv4Offset], &number, sizeof number);
  return address;
}

std::optional<Address> Address::parse(std::string_view text) {
  const std::string terminated(text);
  if (in_addr ipv4{}; inet_pton(AF_INET, terminated.c_str(), &ipv4) == 1) {
    return of_ipv4(ntohl(ipv4.s_addr));
  }
  Address address;
  if (inet_pton(AF_INET6, terminated.c_str(), address.bytes.data()) != 1) return std::nullopt;
  return address;
}

std::uint32_t Address::ipv4() const {
  std::uint32_t number = 0;
  std::memcpy(&number, &bytes[kIpv4Offset], sizeof number);
  return ntohl(number);
}

std::string Address::text() const {
  char text[INET6_ADDRSTRLEN];
  return is_ipv4() ? inet_ntop(AF_INET, &bytes[kIpv4Offset], text, sizeof text)
                   : inet_ntop(AF_INET6, bytes.data(), text, sizeof text);
}

bool Address::is_unicast() const {
  if (!is_ipv4()) return !is_zero() && bytes[0] != 0xFF;
  return ipv4() != INADDR_ANY && ipv4() != INADDR_BROADCAST && !IN_MULTICAST(ipv4());
}

std::optional<std::uint32_t> parse_number(std::string_view text, std::uint32_t most) {
  text = base::trim(text);
  const bool hexadecimal = base::equals_ignoring_case(text.substr(0, 2), "0x");
  if (hexadecimal) text.remove_prefix(2);
  std::uint32_t number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, hexadecimal ? 16 : 10);
  if (error != std::errc() || end != text.end() || number > most) return std::nullopt;
  return number;
}

}  // namespace verbs_backend
