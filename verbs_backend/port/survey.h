// Every port of the host's NICs, and what keeps it from serving.
#pragma once

#include <string>
#include <vector>

#include "verbs_backend/port/port.h"

namespace verbs_backend {

struct PortReport {
  PortChoice port;
  PortError error = PortError::kNone;
  std::string problem;  // Its cause and cure, with the port's name.
};

// The usable ports, best first, and then the others. A device that cannot be opened counts as one
// port. Logs nothing.
std::vector<PortReport> survey_ports();

// Whether `choose_ports` would choose no NIC. Opens no device and logs nothing.
bool only_embedded_is_chosen();

// The signalling rate.
double gigabits_per_second(const ibv_port_attr& port);

}  // namespace verbs_backend
