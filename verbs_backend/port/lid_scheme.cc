#include "verbs_backend/port/lid_scheme.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/settings.h"
#include "verbs_backend/port/obstacle.h"

namespace verbs_backend {
namespace {

// The output function of SplitMix64.
std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

// Takes the first field off `line`.
std::string_view next_field(std::string_view& line) {
  constexpr std::string_view kSeparators = " \t\r,;";
  line.remove_prefix(std::min(line.find_first_not_of(kSeparators), line.size()));
  const std::string_view field = line.substr(0, line.find_first_of(kSeparators));
  line.remove_prefix(field.size());
  return field;
}

}  // namespace

Subnet::Subnet(std::uint32_t any_address, unsigned prefix_length)
    : prefix_length_(prefix_length),
      host_mask_(std::uint64_t{UINT32_MAX} >> prefix_length),
      network_(any_address & ~host_mask_),
      offset_(mix(std::uint64_t{network_} << 8 | prefix_length) % kLastUnicastLid) {}

std::optional<Subnet> Subnet::parse(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos) return std::nullopt;
  const std::optional<Address> address = Address::parse(base::trim(text.substr(0, slash)));
  const std::optional<std::uint32_t> length = parse_number(text.substr(slash + 1), 32);
  if (!address || !address->is_ipv4() || !length) return std::nullopt;
  return Subnet(address->ipv4(), *length);
}

bool Subnet::contains(const Address& address) const {
  return address.is_ipv4() && (address.ipv4() & ~host_mask_) == network_;
}

// The first and last numbers name the subnet and its broadcasts, if it has more than two.
bool Subnet::is_host(std::uint32_t number) const {
  if (number >= kLastUnicastLid || number > host_mask_) return false;
  return host_mask_ <= 1 || (number != 0 && number != host_mask_);
}

std::uint16_t Subnet::lid_of(const Address& address) const {
  const std::uint32_t number = address.ipv4() & host_mask_;
  return contains(address) && is_host(number) ? 1 + (number + offset_) % kLastUnicastLid : 0;
}

std::optional<Address> Subnet::address_of(std::uint16_t lid) const {
  if (lid == 0 || lid > kLastUnicastLid) return std::nullopt;
  const std::uint32_t number = (lid - 1 + kLastUnicastLid - offset_) % kLastUnicastLid;
  if (!is_host(number)) return std::nullopt;
  return Address::of_ipv4(network_ | number);
}

std::string Subnet::name() const {
  return "the subnet " + Address::of_ipv4(network_).text() + "/" + std::to_string(prefix_length_);
}

LidMap::LidMap(const std::string& path) : path_(path) {
  std::error_code error;
  std::ifstream file;
  if (std::filesystem::is_regular_file(path, error)) {
    file.open(path);
    error.assign(errno, std::generic_category());
  }
  if (!file.is_open()) {
    throw obstacle(PortError::kBadSetting, "VAPI_LID_MAP=%s cannot be read: %s", path.c_str(),
                   error ? error.message().c_str() : "it is not a regular file");
  }

  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    add(line, number);
  }
  if (addresses_.empty()) {
    throw obstacle(PortError::kBadSetting,
                   "VAPI_LID_MAP=%s is empty; give each host a line such as \"1 10.1.0.5\"",
                   path.c_str());
  }
}

void LidMap::add(std::string_view line, int number) {
  const auto fault = [&](const std::string& what) {
    return obstacle(PortError::kBadSetting, "%s:%d (VAPI_LID_MAP): %s", path_.c_str(), number,
                    what.c_str());
  };
  const auto quoted = [](std::string_view field) {
    return '"' + std::string(field.substr(0, 64)) + '"';
  };
  if (base::trim(line).find_first_of("\0\r", 0, 2) != std::string_view::npos) {
    throw fault("save the file as UTF-8 text, with LF or CRLF line ends");
  }
  line = line.substr(0, line.find('#'));

  const std::string_view lid_field = next_field(line);
  if (lid_field.empty()) return;
  const std::string_view address_field = next_field(line);
  const std::uint16_t lid = parse_number(lid_field, kLastUnicastLid).value_or(0);
  if (lid == 0) {
    throw fault(quoted(lid_field) +
                " is not a LID; start the line with 1 to 49151, 0x1 to 0xbfff, or # for a comment");
  }
  const std::optional<Address> address = Address::parse(address_field);
  if (!address || !address->is_unicast()) {
    throw fault(quoted(address_field) + " is not a host's IPv4 or IPv6 address; write a line as " +
                quoted("1 10.1.0.5"));
  }
  if (const std::string_view more = next_field(line); !more.empty()) {
    throw fault(quoted(more) +
                " follows the address; give each host a line of its own, and put # " +
                "before a comment");
  }

  const auto duplicate = [&](const std::string& what, const Address& first) {
    return fault(what + " is on line " + std::to_string(entries_.at(first).line) +
                 " already; each LID and each address may appear once");
  };
  if (const auto [first, is_new] = addresses_.emplace(lid, *address); !is_new) {
    throw duplicate("LID " + std::string(lid_field), first->second);
  }
  if (!entries_.emplace(*address, Entry{lid, number}).second) {
    throw duplicate(address->text(), *address);
  }
}

std::uint16_t LidMap::lid_of(const Address& address) const {
  const auto found = entries_.find(address);
  return found == entries_.end() ? 0 : found->second.lid;
}

std::optional<Address> LidMap::address_of(std::uint16_t lid) const {
  const auto found = addresses_.find(lid);
  if (found == addresses_.end()) return std::nullopt;
  return found->second;
}

}  // namespace verbs_backend
