// Address handles and multicast groups.
#pragma once

#include <string>
#include <vector>

#include "softhca/context.h"

namespace softhca {

// What a datagram carries of the address that it was sent to.
struct Heading {
  ibv_grh grh;  // As the receiver will see it.
  ibv_gid destination;
  bool has_grh;
  uint8_t service_level;
};

class AddressHandle : public ibv_ah, public Resource {
 public:
  AddressHandle(Pd& pd, const ibv_ah_attr& attr);

  const Heading& heading() const { return heading_; }

 private:
  const Use<Pd> pd_;
  Heading heading_ = {};
};

// A QP is in a group while it holds a notice on this topic.
std::string membership_topic(const ibv_gid& group, uint32_t qpn);
std::vector<uint32_t> members_of(const ibv_gid& group);

}  // namespace softhca
