// How one port names itself and its peers: by real LIDs on InfiniBand, by made-up ones on RoCE.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "verbs_backend/port/lid_scheme.h"

namespace verbs_backend {

class Link {
 public:
  // `gids` are the entries in use, by rising index. Reads the settings, and throws Obstacle.
  Link(std::string port_name, const ibv_port_attr& port, std::vector<ibv_gid_entry> gids);

  const std::vector<ibv_gid_entry>& gids() const { return gids_; }
  const ibv_gid_entry& source() const { return source_; }

  // Replaces what the device reports with what VAPI programs should see.
  void present(ibv_port_attr& port) const;
  // Throws Obstacle.
  void complete(ibv_ah_attr& address) const;
  std::uint16_t sender_lid(const ibv_wc& completion, const void* grh) const noexcept;
  bool came_over_ipv4(const void* grh) const noexcept;
  std::string describe() const;

 private:
  Address source_address() const { return Address::of(source_.gid); }
  std::vector<ibv_gid_entry> candidates() const;
  void number_from_map(const std::string& path);
  void number_from_subnet();
  Address peer_address(std::uint16_t lid) const;

  const std::string port_name_;
  const std::vector<ibv_gid_entry> gids_;
  const bool ethernet_;
  const bool needs_grh_;
  std::uint16_t lid_;
  ibv_gid_entry source_{};
  std::unique_ptr<const LidScheme> scheme_;  // Never null on Ethernet.
};

}  // namespace verbs_backend
