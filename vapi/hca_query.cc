// What an HCA and its port say about themselves.
#include <unistd.h>
#include <vapi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <vector>

#include "vapi/handle_table.h"
#include "vapi/hca.h"

namespace vapi {
namespace {

// More reads under way than this gain nothing, and each one costs the responder memory.
constexpr int kMaxReads = 16;

template <typename T>
T saturate(std::int64_t value) {
  return static_cast<T>(std::clamp<std::int64_t>(value, 0, std::numeric_limits<T>::max()));
}

std::uint32_t object_limit(int device_limit) {
  return std::min(saturate<std::uint32_t>(device_limit), kMaxHandles);
}

// Programs refuse firmware older than 3.0, whatever the adapter.
std::uint64_t firmware_version(const char* text) {
  std::uint64_t parts[3] = {};
  for (std::uint64_t& part : parts) {
    char* end = nullptr;
    part = std::strtoul(text, &end, 10) & 0xFFFF;
    text = *end == '.' ? end + 1 : end;
  }
  return std::max<std::uint64_t>(parts[0], 3) << 32 | parts[1] << 16 | parts[2];
}

// Only what a program can make use of through this library.
std::uint32_t capability_flags(unsigned device) {
  constexpr std::pair<unsigned, std::uint32_t> kFlags[] = {
      {IBV_DEVICE_BAD_PKEY_CNTR, VAPI_BAD_PKEY_COUNT_CAP},
      {IBV_DEVICE_BAD_QKEY_CNTR, VAPI_BAD_QKEY_COUNT_CAP},
      {IBV_DEVICE_UD_AV_PORT_ENFORCE, VAPI_UD_AV_PORT_ENFORCE_CAP},
      {IBV_DEVICE_PORT_ACTIVE_EVENT, VAPI_PORT_ACTIVE_EV_CAP},
      {IBV_DEVICE_RC_RNR_NAK_GEN, VAPI_RC_RNR_NAK_GEN_CAP}};
  std::uint32_t flags = 0;
  for (const auto& [theirs, ours] : kFlags) flags |= (device & theirs) != 0 ? ours : 0;
  return flags;
}

std::shared_ptr<Hca> find_port(VAPI_hca_hndl_t handle, IB_port_t port) {
  auto hca = find_hca(handle);
  require(port == kPort, VAPI_EINVAL_PORT);
  return hca;
}

// A short table is left alone, and the program is told the length that it needs.
template <typename Ours, typename Theirs>
void copy_table(const std::vector<Ours>& entries, std::uint16_t capacity, std::uint16_t* length,
                Theirs* table) {
  static_assert(sizeof(Ours) == sizeof(Theirs));
  require_pointers(length);
  *length = entries.size();
  require(capacity >= entries.size(), VAPI_EAGAIN);
  require_pointers(table);
  std::memcpy(table, entries.data(), entries.size() * sizeof(Ours));
}

}  // namespace

VAPI_hca_cap_t capabilities(const Hca& hca) {
  const ibv_device_attr& device = hca.device.attributes();
  VAPI_hca_cap_t cap{};
  cap.max_num_qp = object_limit(device.max_qp);
  cap.max_qp_ous_wr = kMaxQueueDepth;
  cap.flags = capability_flags(device.device_cap_flags);
  cap.max_num_sg_ent = hca.device.max_list_entries();
  cap.max_num_cq = object_limit(device.max_cq);
  cap.max_num_ent_cq = kMaxCqEntries;
  cap.max_num_mr = object_limit(device.max_mr);
  cap.max_mr_size = device.max_mr_size;
  cap.max_pd_num = object_limit(device.max_pd);
  cap.page_size_cap = getpagesize();
  cap.phys_port_num = 1;
  cap.max_pkeys = device.max_pkeys;
  std::memcpy(cap.node_guid, &device.node_guid, sizeof cap.node_guid);
  cap.local_ca_ack_delay = device.local_ca_ack_delay;
  cap.max_qp_ous_rd_atom = std::min(device.max_qp_rd_atom, kMaxReads);
  cap.max_qp_init_rd_atom = std::min<int>(device.max_qp_init_rd_atom, cap.max_qp_ous_rd_atom);
  cap.max_res_rd_atom = saturate<std::uint8_t>(device.max_res_rd_atom);
  cap.atomic_cap = static_cast<VAPI_atomic_cap_t>(device.atomic_cap);
  cap.max_mw_num = object_limit(device.max_mw);
  cap.max_mcast_grp_num = device.max_mcast_grp;
  cap.max_mcast_qp_attach_num = device.max_mcast_qp_attach;
  cap.max_total_mcast_qp_attach_num = device.max_total_mcast_qp_attach;
  cap.max_ah_num = object_limit(device.max_ah);
  if (device.max_srq > 0) {
    cap.max_num_srq = object_limit(device.max_srq);
    cap.max_wqe_per_srq = kMaxQueueDepth;
    cap.max_srq_sentries = std::min<int>(device.max_srq_sge, verbs_backend::kMaxListEntries);
  }
  return cap;
}

extern "C" {

VAPI_ret_t VAPI_query_hca_cap(VAPI_hca_hndl_t handle, VAPI_hca_vendor_t* vendor,
                              VAPI_hca_cap_t* cap) {
  return control_call(__func__, {{"hca", handle}}, [&] {
    const auto hca = find_hca(handle);
    require_pointers(vendor, cap);
    const ibv_device_attr& device = hca->device.attributes();
    *vendor = {device.vendor_id, device.vendor_part_id, device.hw_ver,
               firmware_version(device.fw_ver)};
    *cap = capabilities(*hca);
  });
}

VAPI_ret_t VAPI_query_hca_port_prop(VAPI_hca_hndl_t handle, IB_port_t number,
                                    VAPI_hca_port_t* port) {
  return control_call(__func__, {{"hca", handle}, {"port", number}, {"prop", out(port)}}, [&] {
    const auto hca = find_port(handle, number);
    require_pointers(port);
    ibv_port_attr attr{};
    verbs_backend::check(hca->device.port().query(attr), "ibv_query_port");
    *port = {.max_mtu = attr.active_mtu,
             .max_msg_sz = attr.max_msg_sz,
             .lid = attr.lid,
             .lmc = attr.lmc,
             .state = static_cast<IB_port_state_t>(std::min(attr.state, IBV_PORT_ACTIVE)),
             .capability_mask = attr.port_cap_flags,
             .max_vl_num = attr.max_vl_num,
             .bad_pkey_counter = attr.bad_pkey_cntr,
             .qkey_viol_counter = attr.qkey_viol_cntr,
             .sm_lid = attr.sm_lid,
             .sm_sl = attr.sm_sl,
             .pkey_tbl_len = attr.pkey_tbl_len,
             .gid_tbl_len = saturate<std::uint16_t>(attr.gid_tbl_len),
             .subnet_timeout = attr.subnet_timeout,
             .initTypeReply = attr.init_type_reply};
  });
}

VAPI_ret_t VAPI_query_hca_gid_tbl(VAPI_hca_hndl_t hca, IB_port_t port, u_int16_t capacity,
                                  u_int16_t* length, IB_gid_t* gids) {
  return control_call(
      __func__, {{"hca", hca}, {"port", port}, {"size", capacity}, {"length", out(length)}},
      [&] { copy_table(find_port(hca, port)->device.port().gids(), capacity, length, gids); });
}

VAPI_ret_t VAPI_query_hca_pkey_tbl(VAPI_hca_hndl_t hca, IB_port_t port, u_int16_t capacity,
                                   u_int16_t* length, VAPI_pkey_t* pkeys) {
  return control_call(
      __func__, {{"hca", hca}, {"port", port}, {"size", capacity}, {"length", out(length)}},
      [&] { copy_table(find_port(hca, port)->device.port().pkeys(), capacity, length, pkeys); });
}

}  // extern "C"
}  // namespace vapi
