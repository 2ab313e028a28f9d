#include "verbs_backend/port/port.h"

#include <algorithm>
#include <cstdlib>

#include "verbs_backend/port/devices.h"
#include "verbs_backend/port/link.h"
#include "verbs_backend/port/obstacle.h"

namespace verbs_backend {
namespace {

// An address names its source GID in one byte.
constexpr int kMaxGids = 256;

void require_active(const std::string& name, const ibv_port_attr& port) {
  if (port.state == IBV_PORT_ACTIVE || port.state == IBV_PORT_ACTIVE_DEFER) return;
  if (port.link_layer == IBV_LINK_LAYER_ETHERNET) {
    throw obstacle(PortError::kUnusable,
                   "%s is down; check the cable, and bring up its interface (`rdma link` names it)",
                   name.c_str());
  }
  if (port.state == IBV_PORT_INIT || port.state == IBV_PORT_ARMED) {
    throw obstacle(PortError::kUnusable,
                   "%s has a link but no subnet manager; start opensm on one host of the fabric",
                   name.c_str());
  }
  throw obstacle(PortError::kUnusable, "%s is down; check the cable and the switch port",
                 name.c_str());
}

}  // namespace

PortError Port::open(const PortChoice& choice, std::unique_ptr<Port>& port) {
  return explained([&] {
    port = std::make_unique<Port>(choice);
    if (choice.embedded && !choice.asked_for) {
      base::log_error(
          "this host has no RDMA device, so the embedded %s is in use; it reaches only this host "
          "(VAPI_DEVICE=%s hides this line)",
          kEmbeddedDevice, kEmbeddedDevice);
    }
    base::log_info("using %s (%s) with LID 0x%04x and GID %u, %s", choice.name().c_str(),
                   port->link_description().c_str(), port->lid(), port->source_gid().gid_index,
                   Address::of(port->source_gid().gid).text().c_str());
  });
}

Port::Port(const PortChoice& choice)
    : choice_(choice), api_(api_of(choice)), context_(open_device(choice), api_.close_device) {
  const std::string name = choice.name();
  const auto check = [&](int result) {
    if (result == 0) return;
    if (result > 0) errno = result;
    throw obstacle(last_port_error(), "cannot query %s: %m; see dmesg", name.c_str());
  };
  check(api_.query_device(context(), &device_attributes_));
  if (number() > device_attributes_.phys_port_cnt) {
    throw obstacle(PortError::kNoSuchDevice, "%s has no port %d, only %d; correct VAPI_DEVICE",
                   choice.device.c_str(), number(), device_attributes_.phys_port_cnt);
  }
  check(api_.query_port(context(), number(), &attributes_));
  require_active(name, attributes_);

  std::vector<ibv_gid_entry> in_use;
  for (int index = 0; index < std::min(attributes_.gid_tbl_len, kMaxGids); ++index) {
    ibv_gid_entry entry{};
    if (api_.query_gid_ex(context(), number(), index, &entry, 0) == 0 &&
        entry.gid.global.interface_id != 0) {
      in_use.push_back(entry);
    }
  }
  link_ = std::make_unique<Link>(name, attributes_, std::move(in_use));
  link_->present(attributes_);
}

Port::~Port() = default;

int Port::query(ibv_port_attr& attributes) const {
  const int result = api_.query_port(context(), number(), &attributes);
  if (result == 0) link_->present(attributes);
  return result < 0 ? errno : result;
}

const ibv_gid_entry& Port::source_gid() const { return link_->source(); }

std::string Port::link_description() const { return link_->describe(); }

PortError Port::complete_address(ibv_ah_attr& address) const {
  address.port_num = number();
  return explained([&] { link_->complete(address); });
}

bool Port::came_over_ipv4(const void* grh) const noexcept { return link_->came_over_ipv4(grh); }

std::uint16_t Port::sender_lid(const ibv_wc& completion, const void* grh) const noexcept {
  return link_->sender_lid(completion, grh);
}

ibv_mtu Port::path_mtu(ibv_mtu wanted) const {
  if (wanted <= attributes_.active_mtu) return wanted;
  base::log_info("a path MTU of %d is lowered to the link's %d", bytes_of(wanted),
                 bytes_of(attributes_.active_mtu));
  return attributes_.active_mtu;
}

std::vector<ibv_gid> Port::gids() const {
  std::vector<ibv_gid> table(attributes_.gid_tbl_len);
  for (const ibv_gid_entry& entry : link_->gids()) table[entry.gid_index] = entry.gid;
  return table;
}

std::vector<std::uint16_t> Port::pkeys() const {
  std::vector<std::uint16_t> table(attributes_.pkey_tbl_len);
  const base::CancellationDeferred deferred;  // libibverbs reads them from sysfs.
  for (std::size_t index = 0; index < table.size(); ++index) {
    __be16 key = 0;
    if (api_.query_pkey(context(), number(), index, &key) == 0) table[index] = be16toh(key);
  }
  return table;
}

}  // namespace verbs_backend
