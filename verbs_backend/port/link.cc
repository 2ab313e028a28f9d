#include "verbs_backend/port/link.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/ip.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/settings.h"
#include "verbs_backend/port/obstacle.h"

namespace verbs_backend {
namespace {

// IP's usual time to live. The examples of libibverbs use 1, which crosses no router.
constexpr std::uint8_t kHopLimit = 64;

std::uint32_t ipv4_of(const sockaddr* address) {
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
}

// The subnet that one of this host's IPv4 addresses was configured with.
std::optional<Subnet> subnet_of(const Address& address) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    throw obstacle(PortError::kUnusable,
                   "cannot list the network interfaces: %m; name the subnet in VAPI_SUBNET");
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET &&
        ipv4_of(entry->ifa_addr) == address.ipv4()) {
      return Subnet(address.ipv4(), std::popcount(ipv4_of(entry->ifa_netmask)));
    }
  }
  return std::nullopt;
}

std::optional<Subnet> subnet_setting() {
  const std::optional<std::string> text = base::setting("VAPI_SUBNET");
  if (!text) return std::nullopt;
  if (std::optional<Subnet> subnet = Subnet::parse(*text)) return subnet;
  throw obstacle(PortError::kBadSetting,
                 "VAPI_SUBNET=%s is not an IPv4 subnet such as 10.1.0.0/16; for IPv6, use "
                 "VAPI_LID_MAP",
                 text->c_str());
}

// RoCE v2 over IPv4 leaves junk and then an IP header where the GRH would be.
iphdr ip_header(const void* grh) {
  iphdr header;
  std::memcpy(&header, static_cast<const char*>(grh) + sizeof(ibv_grh) - sizeof header,
              sizeof header);
  return header;
}

}  // namespace

Link::Link(std::string port_name, const ibv_port_attr& port, std::vector<ibv_gid_entry> gids)
    : port_name_(std::move(port_name)),
      gids_(std::move(gids)),
      ethernet_(port.link_layer == IBV_LINK_LAYER_ETHERNET),
      needs_grh_(ethernet_ || (port.flags & IBV_QPF_GRH_REQUIRED) != 0),
      lid_(port.lid) {
  if (!gids_.empty()) source_ = gids_.front();
  if (!needs_grh_) return;

  const std::optional<std::string> map = base::setting("VAPI_LID_MAP");
  if (!ethernet_) {
    source_ = candidates().front();
    if (map) scheme_ = std::make_unique<LidMap>(*map);
  } else if (map) {
    number_from_map(*map);
  } else {
    number_from_subnet();
  }
}

// The GIDs that we may send from, best first. Never empty.
std::vector<ibv_gid_entry> Link::candidates() const {
  std::vector<ibv_gid_entry> usable = gids_;
  if (const std::optional<std::string> text = base::setting("VAPI_GID_INDEX")) {
    const std::optional<std::uint32_t> index = parse_number(*text, UINT8_MAX);
    std::erase_if(usable, [&](const ibv_gid_entry& entry) { return entry.gid_index != index; });
    if (usable.empty()) {
      throw obstacle(PortError::kBadSetting,
                     "VAPI_GID_INDEX=%s names no GID of %s; unset it, or take an index from "
                     "`ibv_devinfo -v`",
                     text->c_str(), port_name_.c_str());
    }
  }
  if (usable.empty()) {
    throw obstacle(PortError::kUnusable,
                   "%s has no GID; give its interface an IPv4 address (`rdma link` names it)",
                   port_name_.c_str());
  }
  std::ranges::stable_sort(usable, {}, [](const ibv_gid_entry& entry) {
    const Address address = Address::of(entry.gid);
    return std::tuple(entry.gid_type != IBV_GID_TYPE_ROCE_V2, !address.is_ipv4(),
                      address.is_link_local());
  });
  return usable;
}

void Link::number_from_map(const std::string& path) {
  scheme_ = std::make_unique<LidMap>(path);
  const std::vector<ibv_gid_entry> entries = candidates();
  for (const ibv_gid_entry& entry : entries) {
    source_ = entry;
    lid_ = scheme_->lid_of(source_address());
    if (lid_ != 0) return;
  }
  throw obstacle(PortError::kBadSetting, "VAPI_LID_MAP=%s has no address of %s; add a line for %s",
                 path.c_str(), port_name_.c_str(), Address::of(entries.front().gid).text().c_str());
}

void Link::number_from_subnet() {
  const std::optional<Subnet> given = subnet_setting();
  std::string first_fault;
  for (const ibv_gid_entry& entry : candidates()) {
    const Address address = Address::of(entry.gid);
    if (!address.is_ipv4()) continue;
    const std::optional<Subnet> subnet = given ? given : subnet_of(address);
    if (subnet && subnet->lid_of(address) != 0) {
      source_ = entry;
      lid_ = subnet->lid_of(address);
      scheme_ = std::make_unique<Subnet>(*subnet);
      return;
    }
    if (!first_fault.empty()) continue;
    first_fault = address.text();
    if (!subnet) {
      first_fault += " is on no interface of this network namespace";
    } else if (!subnet->contains(address)) {
      first_fault += " is outside " + subnet->name();
    } else {
      first_fault += " is not among the first 49150 hosts of " + subnet->name();
    }
  }
  if (first_fault.empty()) {
    first_fault = base::setting("VAPI_GID_INDEX") ? "the GID at VAPI_GID_INDEX is no IPv4 address"
                                                  : "it has no IPv4 address";
  }
  throw obstacle(PortError::kUnusable,
                 "%s cannot be given a LID: %s. It needs an IPv4 address in a subnet that holds "
                 "all the hosts (VAPI_SUBNET names one), or a line in a VAPI_LID_MAP file",
                 port_name_.c_str(), first_fault.c_str());
}

void Link::present(ibv_port_attr& port) const {
  port.max_mtu = port.active_mtu;
  port.gid_tbl_len = gids_.empty() ? 0 : gids_.back().gid_index + 1;
  if (!ethernet_) return;
  port.lid = lid_;
  port.sm_lid = scheme_->manager_lid();
  port.lmc = 0;
}

void Link::complete(ibv_ah_attr& address) const {
  if (!needs_grh_) return;
  if (ethernet_) address.src_path_bits = 0;
  if (address.is_global != 0 && !Address::of(address.grh.dgid).is_zero()) {
    // On InfiniBand 0 means "this subnet". IP has no such packet.
    if (ethernet_ && address.grh.hop_limit == 0) address.grh.hop_limit = kHopLimit;
    return;
  }
  const Address peer = peer_address(address.dlid);
  address.is_global = 1;
  address.grh = {.dgid = peer.gid(),
                 .flow_label = 0,
                 .sgid_index = static_cast<std::uint8_t>(source_.gid_index),
                 .hop_limit = kHopLimit,
                 .traffic_class = 0};
}

Address Link::peer_address(std::uint16_t lid) const {
  if (lid == lid_) return source_address();
  if (lid == 0 || lid > kLastUnicastLid) {
    throw obstacle(PortError::kUnreachable,
                   "%s cannot send to LID 0x%04x without a GID. A native verbs program on RoCE has "
                   "LID 0, and a multicast LID names no host: pass the GID in a GRH",
                   port_name_.c_str(), lid);
  }
  const std::optional<Address> peer = scheme_ ? scheme_->address_of(lid) : std::nullopt;
  if (!peer && !ethernet_) {
    throw obstacle(PortError::kUnreachable,
                   "%s needs a GID in every address, and knows none for LID 0x%04x; list each "
                   "host's LID and GID in a VAPI_LID_MAP file",
                   port_name_.c_str(), lid);
  }
  if (!peer) {
    throw obstacle(PortError::kUnreachable,
                   "%s: LID 0x%04x names no host in %s. Give all the hosts one VAPI_SUBNET that "
                   "holds them, or one VAPI_LID_MAP file that lists them",
                   port_name_.c_str(), lid, scheme_->name().c_str());
  }
  if (peer->is_ipv4() != source_address().is_ipv4()) {
    throw obstacle(PortError::kUnreachable,
                   "%s cannot reach %s from %s; use only IPv4 or only IPv6 in VAPI_LID_MAP",
                   port_name_.c_str(), peer->text().c_str(), source_address().text().c_str());
  }
  return *peer;
}

bool Link::came_over_ipv4(const void* grh) const noexcept {
  const iphdr header = ip_header(grh);
  return ethernet_ && source_address().is_ipv4() && header.version == 4 &&
         header.protocol == IPPROTO_UDP;
}

std::uint16_t Link::sender_lid(const ibv_wc& completion, const void* grh) const noexcept {
  if (!ethernet_) return completion.slid;
  if (grh == nullptr || (completion.wc_flags & IBV_WC_GRH) == 0) return 0;

  if (came_over_ipv4(grh)) return scheme_->lid_of(Address::of_ipv4(ntohl(ip_header(grh).saddr)));
  const auto* const bytes = static_cast<const char*>(grh);
  Address sender;
  std::memcpy(sender.bytes.data(), bytes + offsetof(ibv_grh, sgid), sender.bytes.size());
  return scheme_->lid_of(sender);
}

std::string Link::describe() const {
  if (!ethernet_) return "InfiniBand";
  return std::string(source_.gid_type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "RoCE v1") +
         ", LIDs from " + scheme_->name();
}

}  // namespace verbs_backend
