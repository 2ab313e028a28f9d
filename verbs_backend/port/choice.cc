// Which ports become HCAs: those that VAPI_DEVICE names, or else the best one.
#include <algorithm>
#include <sstream>
#include <tuple>

#include "base/settings.h"
#include "verbs_backend/port/address.h"
#include "verbs_backend/port/devices.h"
#include "verbs_backend/port/obstacle.h"
#include "verbs_backend/port/survey.h"

namespace verbs_backend {
namespace {

// Lower is better. A host's InfiniBand port is its fabric, where Ethernet may be its management
// network; and Soft-RoCE is slower than any NIC, whatever its link.
using Rank = std::tuple<bool, bool, bool, double>;
constexpr Rank kUnusable = {true, true, true, 0};

Rank rank_of(const Port& port) {
  return {false, port.is_ethernet(), port.device_attributes().vendor_id == kSoftRoceVendor,
          -gigabits_per_second(port.attributes())};
}

int port_count(const PortChoice& choice) try {
  const VerbsApi& api = api_of(choice);
  ibv_context* const context = open_device(choice);
  ibv_device_attr attributes{};
  api.query_device(context, &attributes);
  api.close_device(context);
  return std::max<int>(attributes.phys_port_cnt, 1);
} catch (const Obstacle&) {
  return 1;  // Opening that port meets the obstacle again, and reports it.
}

std::vector<PortReport> survey(const std::vector<std::string>& devices) {
  std::vector<std::pair<Rank, PortReport>> ranked;
  for (const std::string& device : devices) {
    const int count = port_count({.device = device});
    for (int number = 1; number <= count; ++number) {
      const PortChoice choice{.device = device, .port = static_cast<std::uint8_t>(number)};
      try {
        ranked.emplace_back(rank_of(Port(choice)), PortReport{choice, PortError::kNone, {}});
      } catch (const Obstacle& met) {
        ranked.emplace_back(kUnusable, PortReport{choice, met.code, met.text});
      }
    }
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
  std::vector<PortReport> reports;
  reports.reserve(ranked.size());
  for (auto& [rank, report] : ranked) reports.push_back(std::move(report));
  return reports;
}

PortChoice best_port(const std::vector<std::string>& devices) {
  const std::vector<PortReport> reports = survey(devices);
  const PortReport& best = reports.front();
  if (best.error == PortError::kNone) return best.port;
  for (const PortReport& report : reports) base::log_error("%s", report.problem.c_str());
  throw obstacle(best.error,
                 "no port can serve. To run on this host alone, without a NIC, set VAPI_DEVICE=%s",
                 kEmbeddedDevice);
}

std::string device_named(std::string_view name) {
  if (base::equals_ignoring_case(name, kEmbeddedDevice)) return kEmbeddedDevice;
  const std::vector<std::string> nics = nic_names();
  if (std::ranges::count(nics, name) != 0) return std::string(name);
  std::string known;
  for (const std::string& nic : nics) {
    if (base::equals_ignoring_case(name, nic)) return nic;
    known += nic + ", ";
  }
  throw obstacle(PortError::kNoSuchDevice,
                 "VAPI_DEVICE names \"%s\", which this host lacks; it has %sthe embedded %s",
                 std::string(name).c_str(), known.c_str(), kEmbeddedDevice);
}

std::string_view device_part(std::string_view item) {
  return base::trim(item.substr(0, item.find(':')));
}

// From "name" or "name:port".
PortChoice port_named(std::string_view item) {
  const std::size_t colon = item.find(':');
  PortChoice choice{.device = device_named(device_part(item))};
  choice.embedded = choice.device == kEmbeddedDevice;
  if (colon != std::string_view::npos) {
    choice.port = parse_number(item.substr(colon + 1), UINT8_MAX).value_or(0);
    if (choice.port == 0) {
      throw obstacle(PortError::kBadSetting,
                     "VAPI_DEVICE has \"%s\"; write name[:port],... with ports counted from 1",
                     std::string(item).c_str());
    }
  } else if (!choice.embedded) {
    choice = best_port({choice.device});
  }
  choice.asked_for = true;
  return choice;
}

std::vector<std::string> items_of_setting() {
  std::vector<std::string> items;
  std::istringstream list(base::setting("VAPI_DEVICE").value_or(""));
  for (std::string item; std::getline(list, item, ',');) {
    if (!base::trim(item).empty()) items.emplace_back(base::trim(item));
  }
  return items;
}

}  // namespace

PortError choose_ports(std::vector<PortChoice>& choices) {
  return explained([&] {
    choices.clear();
    for (const std::string& item : items_of_setting()) choices.push_back(port_named(item));
    if (!choices.empty()) return;
    const std::vector<std::string> nics = nic_names();
    choices = {nics.empty() ? PortChoice{.device = kEmbeddedDevice, .embedded = true}
                            : best_port(nics)};
  });
}

bool only_embedded_is_chosen() {
  const std::vector<std::string> items = items_of_setting();
  if (items.empty()) return nic_names().empty();
  return std::ranges::all_of(items, [](std::string_view item) {
    return base::equals_ignoring_case(device_part(item), kEmbeddedDevice);
  });
}

std::vector<PortReport> survey_ports() { return survey(nic_names()); }

double gigabits_per_second(const ibv_port_attr& port) {
  // Each attribute has one bit set.
  constexpr std::array<double, 9> kLanes = {1, 4, 8, 12, 2};
  constexpr std::array<double, 9> kLaneRates = {2.5, 5, 10, 10, 14, 25, 50, 100};
  return kLanes[std::countr_zero(port.active_width)] *
         kLaneRates[std::countr_zero(port.active_speed)];
}

}  // namespace verbs_backend
