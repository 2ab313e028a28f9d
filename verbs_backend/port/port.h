// The ports that VAPI programs see as HCAs, and the addresses of their peers.
//
//   std::vector<PortChoice> choices;
//   std::unique_ptr<Port> port;
//   if (choose_ports(choices) == PortError::kNone) Port::open(choices.front(), port);
//
// A failure has been logged, with its cause and cure, when its code is returned. Only
// std::bad_alloc is thrown. An open port never changes, so any thread may use it.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "verbs_backend/port/verbs_api.h"

namespace verbs_backend {

enum class PortError : std::uint8_t {
  kNone,
  kNoSuchDevice,  // VAPI_DEVICE names a device or a port that this host lacks.
  kBadSetting,
  kUnusable,     // The port is there but cannot serve.
  kShortage,     // The process lacks memory, descriptors or threads to open it.
  kUnreachable,  // An address names no peer of this port.
};

struct PortChoice {
  std::string name() const { return device + ":" + std::to_string(port); }

  std::string device;
  std::uint8_t port = 1;
  bool embedded = false;
  bool asked_for = false;  // By VAPI_DEVICE.
};

// The ports behind InfiniHost0, InfiniHost1, ...: at least one, or else an error. Each call reads
// the settings and looks at the host's devices anew.
[[nodiscard]] PortError choose_ports(std::vector<PortChoice>& choices);

constexpr int bytes_of(ibv_mtu mtu) { return 128 << mtu; }

class Link;

class Port {
 public:
  [[nodiscard]] static PortError open(const PortChoice& choice, std::unique_ptr<Port>& port);
  // For this folder alone: it logs nothing and throws Obstacle.
  explicit Port(const PortChoice& choice);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  const PortChoice& choice() const { return choice_; }
  const VerbsApi& api() const { return api_; }
  ibv_context* context() const { return context_.get(); }
  std::uint8_t number() const { return choice_.port; }
  const ibv_device_attr& device_attributes() const { return device_attributes_; }

  // As VAPI programs see them: `lid`, `sm_lid`, `lmc`, `max_mtu` and `gid_tbl_len` are ours, and
  // the rest the device's at the time of opening.
  const ibv_port_attr& attributes() const { return attributes_; }
  // The same with the port's present state. Returns an errno value.
  [[nodiscard]] int query(ibv_port_attr& attributes) const;

  bool is_ethernet() const { return attributes_.link_layer == IBV_LINK_LAYER_ETHERNET; }
  std::uint16_t lid() const { return attributes_.lid; }
  // The GID that we send from when the program gives no GRH.
  const ibv_gid_entry& source_gid() const;
  // For people: the kind of link, and where its LIDs come from.
  std::string link_description() const;

  // Turns what a program said (`dlid`, `sl`, perhaps a GRH) into what this link needs.
  [[nodiscard]] PortError complete_address(ibv_ah_attr& address) const;

  // The LID that reaches the sender of a datagram, or 0 if none does. `grh` is the first 40 bytes
  // of the receive buffer, at any alignment, or null if they are not at hand.
  std::uint16_t sender_lid(const ibv_wc& completion, const void* grh) const noexcept;
  // Whether those bytes end in an IPv4 header, and so are no GRH.
  bool came_over_ipv4(const void* grh) const noexcept;

  // No larger than the link's.
  ibv_mtu path_mtu(ibv_mtu wanted) const;

  // By the device's own indexes, `gid_tbl_len` of them. An unused entry is zero.
  std::vector<ibv_gid> gids() const;
  // In host order.
  std::vector<std::uint16_t> pkeys() const;

 private:
  const PortChoice choice_;
  const VerbsApi& api_;
  std::unique_ptr<ibv_context, int (*)(ibv_context*)> context_;
  ibv_device_attr device_attributes_{};
  ibv_port_attr attributes_{};
  std::unique_ptr<const Link> link_;
};

}  // namespace verbs_backend
