#include "softhca/port.h"

#include <endian.h>
#include <net/if.h>
#include <netinet/in.h>

#include <cstdio>
#include <cstring>

#include "softhca/operations.h"
#include "softhca/softhca.h"

namespace softhca {
namespace {

constexpr uint32_t kRoceGidTableSize = 16;

// Marked as locally administered, so that it can be no real adapter's.
__be64 guid_in(uint64_t fabric_id) { return htobe64(uint64_t{2} << 56 | fabric_id >> 8); }

bool is_own_gid(const Context& context, const ibv_gid& gid) {
  for (uint32_t index = 0; const std::optional<ibv_gid_entry> own = gid_of(context, index);
       ++index) {
    if (memcmp(&own->gid, &gid, sizeof gid) == 0) return true;
  }
  return false;
}

// The caller may have been compiled with a shorter or a longer structure.
template <typename Attributes>
void copy_out(const Attributes& from, Attributes* to, size_t size) {
  memset(to, 0, size);
  memcpy(to, &from, std::min(size, sizeof from));
}

}  // namespace

__be64 device_guid() { return guid_in(directory::fabric_id()); }

uint16_t lid_of(const Context& context) {
  return context.model().roce ? 0 : 1 + context.node().fabric_id() % (kFirstMulticastLid - 1);
}

// As on a NIC, a RoCE port has each of its addresses in each version, the link-local one first.
std::optional<ibv_gid_entry> gid_of(const Context& context, uint32_t index) {
  const Model& model = context.model();
  const uint32_t versions = model.roce_v1 ? 2 : 1;
  if (index >= (model.roce ? 2 * versions : 1)) return std::nullopt;

  ibv_gid_entry entry{.gid = {},
                      .gid_index = index,
                      .port_num = kPort,
                      .gid_type = IBV_GID_TYPE_IB,
                      .ndev_ifindex = 0};
  if (index < versions) {
    entry.gid.global = {htobe64(uint64_t{0xFE80} << 48), guid_in(context.node().fabric_id())};
  } else {
    entry.gid.global = {0, htobe64(uint64_t{0xFFFF} << 32 | INADDR_LOOPBACK)};
  }
  if (model.roce) {
    entry.gid_type = model.roce_v1 && index % 2 == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
    entry.ndev_ifindex = 1;  // The loopback interface, in every network namespace.
  }
  return entry;
}

void check_address(const Context& context, const ibv_ah_attr& address) {
  const bool roce = context.model().roce;
  require(address.port_num == kPort && (address.is_global != 0 || !roce));
  if (address.is_global != 0) {
    require(gid_of(context, address.grh.sgid_index).has_value());
    if (is_multicast(address.grh.dgid) || is_own_gid(context, address.grh.dgid)) return;
  }
  if (!roce && address.dlid == lid_of(context)) return;
  require(roce || address.dlid != 0);
  base::log_error(
      "softhca0 cannot reach a peer with %s that is not its own: it joins only one user's "
      "processes in one network namespace of one host; between hosts, use a NIC or Soft-RoCE",
      roce ? "a GID" : "a LID");
  throw Failure{roce ? ETIMEDOUT : EHOSTUNREACH};
}

int query_device(ibv_context* verbs, ibv_device_attr* attr) {
  const Context& context = Context::of(verbs);
  const Model& model = context.model();
  *attr = {};
  snprintf(attr->fw_ver, sizeof attr->fw_ver, "%s", model.firmware);
  attr->node_guid = attr->sys_image_guid = guid_in(context.node().fabric_id());
  attr->vendor_id = model.vendor;
  attr->vendor_part_id = model.part;
  attr->device_cap_flags =
      IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_MEM_WINDOW;
  attr->phys_port_cnt = 1;
  attr->max_pkeys = 1;

  attr->max_qp = attr->max_cq = kMaxQps;
  attr->max_qp_wr = model.max_wr;
  attr->max_sge = model.max_sge;
  attr->max_sge_rd = model.max_read_sge;
  attr->max_cqe = model.max_cqe;
  attr->max_qp_rd_atom = model.max_reads_as_target;
  attr->max_qp_init_rd_atom = model.max_reads_as_initiator;
  attr->max_res_rd_atom = attr->max_qp * attr->max_qp_rd_atom;
  attr->atomic_cap = model.has_atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE;

  attr->max_mr_size = INT64_MAX;
  attr->page_size_cap = -page_size();
  attr->max_mr = attr->max_mw = kMaxKeys / 2 - 1;
  attr->max_pd = attr->max_ah = 1 << 24;
  attr->max_mcast_grp = attr->max_mcast_qp_attach = attr->max_total_mcast_qp_attach =
      kMaxAttachments;
  if (model.has_srq) {
    attr->max_srq = kMaxQps;
    attr->max_srq_wr = model.max_wr;
    attr->max_srq_sge = model.max_sge;
  }
  return 0;
}

int operations::query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                                ibv_device_attr_ex* attr, size_t size) {
  if (input != nullptr && input->comp_mask != 0) return EINVAL;
  ibv_device_attr_ex all{};
  query_device(context, &all.orig_attr);
  all.device_cap_flags_ex = all.orig_attr.device_cap_flags;
  all.phys_port_cnt_ex = 1;
  all.completion_timestamp_mask = UINT64_MAX;
  all.hca_core_clock = 1'000'000;  // In kHz: timestamps are nanoseconds.

  // No region is ever pinned, so each is on demand already.
  const Model& model = Context::of(context).model();
  const uint32_t messages =
      IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | (model.has_srq ? IBV_ODP_SUPPORT_SRQ_RECV : 0);
  all.odp_caps.general_caps = IBV_ODP_SUPPORT;
  all.odp_caps.per_transport_caps = {
      .rc_odp_caps = messages | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
                     (model.has_atomics ? IBV_ODP_SUPPORT_ATOMIC : 0),
      .uc_odp_caps = messages | IBV_ODP_SUPPORT_WRITE,
      .ud_odp_caps = messages};
  copy_out(all, attr, size);
  return 0;
}

int query_port(ibv_context* verbs, uint8_t port, ibv_port_attr* attr) {
  if (port != kPort) return errno = EINVAL;
  const Context& context = Context::of(verbs);
  const bool roce = context.model().roce;
  *attr = {};
  attr->state = IBV_PORT_ACTIVE;
  attr->phys_state = 5;  // Link up.
  attr->link_layer = roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  attr->flags = roce ? IBV_QPF_GRH_REQUIRED : 0;
  attr->max_mtu = IBV_MTU_4096;
  attr->active_mtu = context.model().mtu;
  attr->max_msg_sz = kMaxMessage;
  attr->lid = attr->sm_lid = lid_of(context);
  attr->gid_tbl_len = roce ? kRoceGidTableSize : 1;
  attr->pkey_tbl_len = 1;
  attr->max_vl_num = 1;
  attr->active_width = 2;   // 4X
  attr->active_speed = 32;  // EDR. There is no wire, but tools insist on a rate.
  return 0;
}

int operations::query_port(ibv_context* context, uint8_t port, ibv_port_attr* attr, size_t size) {
  ibv_port_attr all{};
  const int error = softhca::query_port(context, port, &all);
  if (error == 0) copy_out(all, attr, size);
  return error;
}

int query_gid_ex(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry,
                 uint32_t flags) {
  return as_verb([&] {
    require(port == kPort && flags == 0);
    const std::optional<ibv_gid_entry> found = gid_of(Context::of(context), index);
    const bool in_table = Context::of(context).model().roce && index < kRoceGidTableSize;
    require(found.has_value(), in_table ? ENODATA : EINVAL);
    *entry = *found;
  });
}

int query_pkey(ibv_context* /*context*/, uint8_t port, int index, __be16* pkey) {
  if (port != kPort || index != 0) {
    errno = EINVAL;
    return -1;
  }
  *pkey = 0xFFFF;
  return 0;
}

}  // namespace softhca
