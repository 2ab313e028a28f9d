// Shows the HCAs that VAPI programs see on this host, and what is wrong with it.
#include <absl/strings/str_join.h>
#include <evapi.h>
#include <sys/resource.h>

#include <algorithm>

#include "tools/vapi_call.h"
#include "verbs_backend/port/address.h"
#include "verbs_backend/port/survey.h"

namespace tools {
namespace {

using verbs_backend::Port;
using verbs_backend::PortChoice;
using verbs_backend::PortError;
using verbs_backend::PortReport;

template <typename... Arguments>
void row(const char* name, const absl::FormatSpec<Arguments...>& format,
         const Arguments&... arguments) {
  absl::PrintF("  %-18s %s\n", name, absl::StrFormat(format, arguments...));
}

void show_port(const Port& port) {
  const ibv_port_attr& attributes = port.attributes();
  row("device", "%s%s", port.choice().name(),
      port.choice().embedded ? " (embedded: this host only)" : "");
  row("fw_ver", "%s", port.device_attributes().fw_ver);
  row("port", "1");
  row("port_state", "%s", ibv_port_state_str(attributes.state));
  row("link_layer", "%s", port.link_description());
  if (!port.choice().embedded)
    row("rate", "%g Gb/s", verbs_backend::gigabits_per_second(attributes));
  row("port_lid", "0x%04x", attributes.lid);
  row("sm_lid", "0x%04x", attributes.sm_lid);
  row("gid", "%s (index %d)", verbs_backend::Address::of(port.source_gid().gid).text(),
      port.source_gid().gid_index);
  row("max_mtu", "%d", verbs_backend::bytes_of(attributes.max_mtu));
  row("max_msg_sz", "%d", attributes.max_msg_sz);
}

// From the library itself, since software supplies what the device lacks.
void show_limits(std::string name) {
  VAPI_hca_hndl_t hca;
  VAPI_hca_vendor_t vendor;
  VAPI_hca_cap_t limits;
  check(EVAPI_get_hca_hndl(name.data(), &hca), "open " + name);
  check(VAPI_query_hca_cap(hca, &vendor, &limits), "query " + name);
  check(EVAPI_release_hca_hndl(hca), "release " + name);
  row("vendor_id", "0x%04x, part %d", vendor.vendor_id, vendor.vendor_part_id);
  row("max_num_qp", "%d", limits.max_num_qp);
  row("max_qp_ous_wr", "%d", limits.max_qp_ous_wr);
  row("max_num_sg_ent", "%d", limits.max_num_sg_ent);
  row("max_qp_ous_rd_atom", "%d", limits.max_qp_ous_rd_atom);
  row("max_num_cq", "%d", limits.max_num_cq);
  row("max_num_ent_cq", "%d", limits.max_num_ent_cq);
  row("max_num_mr", "%d", limits.max_num_mr);
  row("max_num_srq", "%d", limits.max_num_srq);
  row("atomics", "%s", limits.atomic_cap == VAPI_ATOMIC_CAP_NONE ? "no" : "yes");
}

void show_other_ports(const std::vector<PortChoice>& chosen) {
  for (const PortReport& report : verbs_backend::survey_ports()) {
    const std::string name = report.port.name();
    if (std::ranges::count(chosen, name, &PortChoice::name) != 0) continue;
    if (report.error == PortError::kNone) {
      absl::PrintF("not in use: %s; VAPI_DEVICE=%s chooses it\n", name, name);
    } else {
      absl::PrintF("not usable: %s\n", report.problem);
    }
  }
}

void warn_of_locked_memory() {
  constexpr rlim_t kAmple = 1 << 30;
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= kAmple) return;
  absl::PrintF(
      "warning: `ulimit -l` lets a process register only %d KiB; set memlock to unlimited in "
      "/etc/security/limits.conf\n",
      limit.rlim_cur / 1024);
}

int show_host() {
  setenv("VAPI_LOG", "error", 1);  // The causes and cures are part of the report.
  std::vector<PortChoice> chosen;
  if (choose_ports(chosen) != PortError::kNone)
    fail("VAPI programs cannot run on this host as it is set up");

  // The library need not choose again.
  const auto append_name = [](std::string* text, const PortChoice& port) { *text += port.name(); };
  setenv("VAPI_DEVICE", absl::StrJoin(chosen, ",", append_name).c_str(), 1);
  for (std::size_t index = 0; index < chosen.size(); ++index) {
    const std::string name = "InfiniHost" + std::to_string(index);
    std::unique_ptr<Port> port;
    if (Port::open(chosen[index], port) != PortError::kNone) fail("%s cannot be opened", name);
    absl::PrintF("hca_id=%s\n", name);
    show_port(*port);
    show_limits(name);
  }
  show_other_ports(chosen);
  if (!std::ranges::all_of(chosen, &PortChoice::embedded)) warn_of_locked_memory();
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace tools

int main(int argc, char** argv) {
  return tools::run([&] {
    tools::CommandLine(
        "",
        "Shows each HCA that VAPI programs see, with its real device, addresses and "
        "limits,\nand what is wrong with this host. The status is 1 if they cannot run.")
        .parse(argc, argv, 0);
    return tools::show_host();
  });
}
