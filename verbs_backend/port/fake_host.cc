#include "verbs_backend/port/fake_host.h"

#include <gtest/gtest.h>
#include <ifaddrs.h>
#include <netinet/in.h>

#include <cstring>
#include <deque>
#include <fstream>
#include <utility>

#include "verbs_backend/port/address.h"

namespace verbs_backend {
namespace {

FakeHost* host;

struct Device : ibv_device {
  const FakeNic* nic;
};

struct Context : ibv_context {
  const FakeNic* nic;
};

struct Interface : ifaddrs {
  sockaddr_in address;
  sockaddr_in mask;
};

// What the lists point to, until the host goes.
std::deque<Device> devices;
std::deque<Interface> interfaces;

const FakeNic& nic_of(ibv_context* context) { return *static_cast<Context*>(context)->nic; }

Address address_of(const FakePort::Gid& gid) {
  return Address::parse(gid.address.substr(0, gid.address.find('/'))).value();
}

FakePort active_port(std::uint8_t link_layer, ibv_mtu mtu) {
  FakePort port;
  port.attributes.state = IBV_PORT_ACTIVE;
  port.attributes.link_layer = link_layer;
  port.attributes.max_mtu = IBV_MTU_4096;
  port.attributes.active_mtu = mtu;
  port.attributes.active_width = 2;
  port.attributes.active_speed = 32;
  port.attributes.gid_tbl_len = 1024;
  port.attributes.pkey_tbl_len = 2;
  return port;
}

}  // namespace

FakePort FakePort::infiniband(std::uint16_t lid, ibv_port_state state) {
  FakePort port = active_port(IBV_LINK_LAYER_INFINIBAND, IBV_MTU_4096);
  port.attributes.state = state;
  port.attributes.lid = lid;
  port.attributes.sm_lid = 1;
  port.gids = {{"fe80::2:c903:0:" + std::to_string(lid), IBV_GID_TYPE_IB}};
  return port;
}

FakePort FakePort::roce(const std::vector<std::string>& addresses) {
  FakePort port = active_port(IBV_LINK_LAYER_ETHERNET, IBV_MTU_1024);
  const auto add = [&](const std::string& address) {
    port.gids.push_back({address, IBV_GID_TYPE_ROCE_V1});
    port.gids.push_back({address, IBV_GID_TYPE_ROCE_V2});
  };
  add("fe80::1");
  for (const std::string& address : addresses) add(address);
  return port;
}

FakeHost::FakeHost() : directory(testing::TempDir() + "/fake_host") {
  host = this;
  for (const char* name : {"VAPI_DEVICE", "VAPI_GID_INDEX", "VAPI_SUBNET", "VAPI_LID_MAP"}) {
    unsetenv(name);
  }
}

FakeHost::~FakeHost() {
  EXPECT_EQ(open_contexts, 0);
  std::filesystem::remove_all(directory);
  devices.clear();
  interfaces.clear();
}

std::string FakeHost::write(const std::string& name, const std::string& text) const {
  const std::filesystem::path path = directory / name;
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path) << text;
  return path;
}

extern "C" {

const char* ibv_get_sysfs_path() { return host->directory.c_str(); }

ibv_device** ibv_get_device_list(int* count) {
  *count = host->nics.size();
  auto** const list = new ibv_device* [*count + 1] {};
  for (int i = 0; i < *count; ++i) {
    Device& device = devices.emplace_back();
    device.nic = &host->nics[i];
    device.transport_type = device.nic->transport;
    device.nic->name.copy(device.name, sizeof device.name - 1);
    snprintf(device.dev_name, sizeof device.dev_name, "uverbs%d", i);
    list[i] = &device;
  }
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

ibv_context* ibv_open_device(ibv_device* device) {
  const FakeNic* const nic = static_cast<Device*>(device)->nic;
  errno = nic->open_error;
  if (errno != 0) return nullptr;
  ++host->open_contexts;
  return new Context{{}, nic};
}

int ibv_close_device(ibv_context* context) {
  --host->open_contexts;
  delete static_cast<Context*>(context);
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* attr) {
  *attr = {};
  attr->vendor_id = nic_of(context).vendor;
  attr->phys_port_cnt = nic_of(context).ports.size();
  return 0;
}

int(ibv_query_port)(ibv_context* context, uint8_t port, _compat_ibv_port_attr* attr) {
  std::memcpy(attr, &nic_of(context).ports.at(port - 1).attributes, sizeof(ibv_port_attr));
  return 0;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry,
                      uint32_t /*flags*/, size_t /*size*/) {
  const std::vector<FakePort::Gid>& gids = nic_of(context).ports.at(port - 1).gids;
  if (index >= gids.size() || gids[index].address.empty()) return ENODATA;
  *entry = {address_of(gids[index]).gid(), index, port, gids[index].type, 0};
  return 0;
}

int ibv_query_pkey(ibv_context* /*context*/, uint8_t /*port*/, int index, __be16* pkey) {
  *pkey = htobe16(index == 0 ? 0xFFFF : 0x8001);
  return 0;
}

int getifaddrs(ifaddrs** first) {
  *first = &interfaces.emplace_back();  // Real lists have entries with no address too.
  for (const FakeNic& nic : host->nics) {
    for (const FakePort& port : nic.ports) {
      for (const FakePort::Gid& gid : port.gids) {
        const std::size_t slash = gid.address.find('/');
        if (slash == std::string::npos) continue;
        const int prefix_length = std::stoi(gid.address.substr(slash + 1));
        Interface& interface = interfaces.emplace_back();
        interface.address = {AF_INET, 0, {htonl(address_of(gid).ipv4())}, {}};
        interface.mask = {AF_INET, 0, {htonl(UINT32_MAX << (32 - prefix_length))}, {}};
        interface.ifa_addr = reinterpret_cast<sockaddr*>(&interface.address);
        interface.ifa_netmask = reinterpret_cast<sockaddr*>(&interface.mask);
        interface.ifa_next = std::exchange(*first, &interface);
      }
    }
  }
  return 0;
}

void freeifaddrs(ifaddrs* /*first*/) {}

}  // extern "C"
}  // namespace verbs_backend
