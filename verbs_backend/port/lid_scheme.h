// LIDs for links that have none: two ways to pair them with addresses.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "verbs_backend/port/address.h"

namespace verbs_backend {

inline constexpr std::uint16_t kLastUnicastLid = 0xBFFF;

class LidScheme {
 public:
  virtual ~LidScheme() = default;

  // 0 if the address has no LID.
  virtual std::uint16_t lid_of(const Address& address) const = 0;
  virtual std::optional<Address> address_of(std::uint16_t lid) const = 0;
  // There is no subnet manager, but programs compare its LID to tell fabrics apart.
  virtual std::uint16_t manager_lid() const = 0;
  // For messages.
  virtual std::string name() const = 0;
};

// A host's LID is its number in an IPv4 subnet, offset by a hash of the subnet so that a LID from
// another one mostly names nobody. Hosts that run different releases must agree on it for ever.
class Subnet final : public LidScheme {
 public:
  Subnet(std::uint32_t any_address, unsigned prefix_length);
  // From "10.1.0.0/16".
  static std::optional<Subnet> parse(std::string_view text);

  bool contains(const Address& address) const;

  std::uint16_t lid_of(const Address& address) const override;
  std::optional<Address> address_of(std::uint16_t lid) const override;
  std::uint16_t manager_lid() const override { return 1 + offset_; }
  std::string name() const override;

 private:
  bool is_host(std::uint32_t number) const;

  unsigned prefix_length_;
  std::uint32_t host_mask_;
  std::uint32_t network_;
  std::uint32_t offset_;
};

// The pairs in a file of "LID address" lines.
class LidMap final : public LidScheme {
 public:
  // Throws Obstacle.
  explicit LidMap(const std::string& path);

  std::uint16_t lid_of(const Address& address) const override;
  std::optional<Address> address_of(std::uint16_t lid) const override;
  std::uint16_t manager_lid() const override { return addresses_.begin()->first; }
  std::string name() const override { return "the LID map " + path_; }

 private:
  struct Entry {
    std::uint16_t lid;
    int line;
  };

  void add(std::string_view line, int number);

  std::string path_;
  std::map<std::uint16_t, Address> addresses_;
  std::map<Address, Entry> entries_;
};

}  // namespace verbs_backend
