// A host with made-up NICs, for tests.
//
// Linking it replaces getifaddrs and the functions of libibverbs that find and query devices.
#pragma once

#include <infiniband/verbs.h>

#include <filesystem>
#include <string>
#include <vector>

namespace verbs_backend {

struct FakePort {
  struct Gid {
    std::string address;  // With its prefix length if it is IPv4. Empty for an unused entry.
    ibv_gid_type type = IBV_GID_TYPE_ROCE_V2;
  };

  static FakePort infiniband(std::uint16_t lid, ibv_port_state state = IBV_PORT_ACTIVE);
  // With mlx5's table: a link-local address, then each of `addresses`, in both versions.
  static FakePort roce(const std::vector<std::string>& addresses);

  ibv_port_attr attributes{};
  std::vector<Gid> gids;
};

struct FakeNic {
  std::string name;
  std::vector<FakePort> ports{};
  ibv_transport_type transport = IBV_TRANSPORT_IB;
  std::uint32_t vendor = 0x02c9;
  int open_error = 0;
};

// One at a time. It starts with no device and no setting.
class FakeHost {
 public:
  FakeHost();
  ~FakeHost();

  // Writes a file below `directory`, which also stands for /sys, and returns its path.
  std::string write(const std::string& name, const std::string& text) const;

  std::vector<FakeNic> nics;
  int open_contexts = 0;
  const std::filesystem::path directory;
};

}  // namespace verbs_backend
