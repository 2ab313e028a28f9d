#include "softhca/address.h"

#include <netinet/ip.h>

#include <cstring>

#include "softhca/port.h"
#include "softhca/softhca.h"

namespace softhca {
namespace {

std::string group_topic(const ibv_gid& group) {
  const std::string_view bytes(reinterpret_cast<const char*>(group.raw), sizeof group.raw);
  return "group." + std::to_string(std::hash<std::string_view>()(bytes)) + ".";
}

bool is_ipv4(const ibv_gid& gid) {
  in6_addr address{};
  memcpy(&address, &gid, sizeof address);
  return IN6_IS_ADDR_V4MAPPED(&address);
}

// Over IPv4 the first half of the space is undefined, and the second is the IP header.
void write_ipv4_header(ibv_grh& grh, const ibv_global_route& route, const ibv_gid& source) {
  iphdr header{};
  header.version = 4;
  header.ihl = sizeof header / 4;
  header.tos = route.traffic_class;
  header.ttl = route.hop_limit;
  header.protocol = IPPROTO_UDP;
  memcpy(&header.saddr, &source.raw[12], sizeof header.saddr);
  memcpy(&header.daddr, &route.dgid.raw[12], sizeof header.daddr);
  uint32_t sum = 0;
  for (const uint16_t word : std::bit_cast<std::array<uint16_t, sizeof header / 2>>(header)) {
    sum += word;
  }
  header.check = ~(sum % 0xFFFF);
  memset(&grh, 0xA5, sizeof grh);
  memcpy(reinterpret_cast<char*>(&grh + 1) - sizeof header, &header, sizeof header);
}

}  // namespace

AddressHandle::AddressHandle(Pd& pd, const ibv_ah_attr& attr)
    : ibv_ah{pd.context, &pd, 0}, Resource(pd.owner(), kAddress), pd_(pd) {
  check_address(owner(), attr);
  heading_.service_level = attr.sl & 0xF;
  heading_.has_grh = attr.is_global != 0;
  if (!heading_.has_grh) return;

  const ibv_global_route& route = attr.grh;
  const ibv_gid_entry source = *gid_of(owner(), route.sgid_index);
  heading_.destination = route.dgid;
  if (source.gid_type == IBV_GID_TYPE_ROCE_V2 && is_ipv4(source.gid)) {
    write_ipv4_header(heading_.grh, route, source.gid);
    return;
  }
  constexpr uint8_t kInfiniBandTransport = 0x1B;
  heading_.grh = {.version_tclass_flow =
                      htobe32(6U << 28 | route.traffic_class << 20 | (route.flow_label & 0xFFFFF)),
                  .paylen = 0,
                  .next_hdr = kInfiniBandTransport,
                  .hop_limit = route.hop_limit,
                  .sgid = source.gid,
                  .dgid = route.dgid};
}

std::string membership_topic(const ibv_gid& group, uint32_t qpn) {
  return group_topic(group) + std::to_string(qpn) + ".";
}

std::vector<uint32_t> members_of(const ibv_gid& group) {
  const std::string topic = group_topic(group);
  std::set<uint32_t> members;
  for (const std::string& name : directory::list(topic)) {
    members.insert(strtoul(&name[topic.size()], nullptr, 10) & kMulticastQpn);
  }
  return {members.begin(), members.end()};
}

ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  return as_verb([&]() -> ibv_ah* { return new AddressHandle(Pd::of(pd), *attr); });
}

int destroy_ah(ibv_ah* ah) { return static_cast<AddressHandle*>(ah)->destroy(); }

}  // namespace softhca
