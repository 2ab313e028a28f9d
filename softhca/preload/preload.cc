// The embedded device under the names of libibverbs, for LD_PRELOAD.
//
// The real library stays loaded, and would take our objects for its own. So every function of it
// that takes a device or an object is defined here, if only to refuse.
#include <infiniband/verbs.h>
#include <netinet/ip.h>

#include <algorithm>
#include <cstring>

#include "softhca/softhca.h"

// verbs.h hides these functions behind macros.
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace {

int unsupported() { return errno = EOPNOTSUPP; }

std::nullptr_t no_object() {
  unsupported();
  return nullptr;
}

// For the functions that fail with -1.
int minus_one(int error) {
  errno = error;
  return -1;
}

ibv_gid ipv4_gid(in_addr_t address) {
  return {.global = {0, htobe64(uint64_t{0xFFFF} << 32 | ntohl(address))}};
}

}  // namespace

extern "C" {

// Devices.

ibv_device** ibv_get_device_list(int* count) {
  static ibv_device* list[] = {softhca::device(), nullptr};
  if (count != nullptr) *count = 1;
  return list;
}
void ibv_free_device_list(ibv_device** /*list*/) {}
const char* ibv_get_device_name(ibv_device* device) { return device->name; }
__be64 ibv_get_device_guid(ibv_device* /*device*/) { return softhca::device_guid(); }
int ibv_get_device_index(ibv_device* /*device*/) { return -1; }  // The kernel has none for it.

// What the embedded device has under the same name.

#define FORWARD(name, parameters, arguments) \
  auto ibv_##name parameters->decltype(softhca::name arguments) { return softhca::name arguments; }

// clang-format off
FORWARD(open_device, (ibv_device* device), (device))
FORWARD(close_device, (ibv_context* context), (context))
FORWARD(query_device, (ibv_context* context, ibv_device_attr* attr), (context, attr))
FORWARD(query_pkey, (ibv_context* context, uint8_t port, int index, __be16* pkey),
        (context, port, index, pkey))
FORWARD(get_async_event, (ibv_context* context, ibv_async_event* event), (context, event))
FORWARD(ack_async_event, (ibv_async_event* event), (event))
FORWARD(alloc_pd, (ibv_context* context), (context))
FORWARD(dealloc_pd, (ibv_pd* pd), (pd))
FORWARD(reg_mr_iova2, (ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access),
        (pd, address, length, iova, access))
FORWARD(dereg_mr, (ibv_mr* mr), (mr))
FORWARD(create_comp_channel, (ibv_context* context), (context))
FORWARD(destroy_comp_channel, (ibv_comp_channel* channel), (channel))
FORWARD(create_cq, (ibv_context* context, int size, void* tag, ibv_comp_channel* channel, int vector),
        (context, size, tag, channel, vector))
FORWARD(destroy_cq, (ibv_cq* cq), (cq))
FORWARD(get_cq_event, (ibv_comp_channel* channel, ibv_cq** cq, void** tag), (channel, cq, tag))
FORWARD(ack_cq_events, (ibv_cq* cq, unsigned count), (cq, count))
FORWARD(create_srq, (ibv_pd* pd, ibv_srq_init_attr* attr), (pd, attr))
FORWARD(modify_srq, (ibv_srq* srq, ibv_srq_attr* attr, int mask), (srq, attr, mask))
FORWARD(query_srq, (ibv_srq* srq, ibv_srq_attr* attr), (srq, attr))
FORWARD(destroy_srq, (ibv_srq* srq), (srq))
FORWARD(create_qp, (ibv_pd* pd, ibv_qp_init_attr* attr), (pd, attr))
FORWARD(modify_qp, (ibv_qp* qp, ibv_qp_attr* attr, int mask), (qp, attr, mask))
FORWARD(query_qp, (ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr),
        (qp, attr, mask, init_attr))
FORWARD(query_qp_data_in_order, (ibv_qp* qp, ibv_wr_opcode opcode, uint32_t flags),
        (qp, opcode, flags))
FORWARD(destroy_qp, (ibv_qp* qp), (qp))
FORWARD(qp_to_qp_ex, (ibv_qp* qp), (qp))
FORWARD(create_ah, (ibv_pd* pd, ibv_ah_attr* attr), (pd, attr))
FORWARD(destroy_ah, (ibv_ah* ah), (ah))
FORWARD(attach_mcast, (ibv_qp* qp, const ibv_gid* gid, uint16_t lid), (qp, gid, lid))
FORWARD(detach_mcast, (ibv_qp* qp, const ibv_gid* gid, uint16_t lid), (qp, gid, lid))
// clang-format on

// Other forms of the same.

int ibv_query_port(ibv_context* context, uint8_t port, _compat_ibv_port_attr* attr) {
  ibv_port_attr all{};
  const int error = softhca::query_port(context, port, &all);
  if (error == 0) std::memcpy(attr, &all, offsetof(ibv_port_attr, port_cap_flags2));
  return error;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry,
                      uint32_t flags, size_t entry_size) {
  if (entry_size < sizeof *entry) return EINVAL;
  return softhca::query_gid_ex(context, port, index, entry, flags);
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t room,
                             uint32_t flags, size_t entry_size) {
  if (flags != 0 || entry_size < sizeof *entries) return -EINVAL;
  size_t count = 0;
  for (ibv_gid_entry entry; softhca::query_gid_ex(context, 1, count, &entry, 0) == 0; ++count) {
    if (count == room) return -EINVAL;
    std::memcpy(reinterpret_cast<char*>(entries) + count * entry_size, &entry, sizeof entry);
  }
  return count;
}

// An unused entry reads as zero.
int ibv_query_gid(ibv_context* context, uint8_t port, int index, ibv_gid* gid) {
  ibv_gid_entry entry{};
  const int error = softhca::query_gid_ex(context, port, index, &entry, 0);
  if (error != 0 && error != ENODATA) return minus_one(error);
  *gid = entry.gid;
  return 0;
}

// Private to rdma-core, whose tools call it. The type is 1 for RoCE v2, and otherwise 0.
int ibv_query_gid_type(ibv_context* context, uint8_t port, unsigned index, int* type) {
  ibv_gid_entry entry{};
  const int error = softhca::query_gid_ex(context, port, index, &entry, 0);
  if (error != 0 && error != ENODATA) return minus_one(error);
  *type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0;
  return 0;
}

int ibv_get_pkey_index(ibv_context* context, uint8_t port, __be16 wanted) {
  __be16 pkey = 0;
  for (int index = 0; softhca::query_pkey(context, port, index, &pkey) == 0; ++index) {
    if (pkey == wanted) return index;
  }
  return -1;
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access) {
  return softhca::reg_mr_iova2(pd, address, length, iova, access);
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t length, int access) {
  return softhca::reg_mr_iova2(pd, address, length, reinterpret_cast<uintptr_t>(address), access);
}

int ibv_init_ah_from_wc(ibv_context* context, uint8_t port, ibv_wc* wc, ibv_grh* grh,
                        ibv_ah_attr* attr) {
  *attr = {};
  attr->dlid = wc->slid;
  attr->sl = wc->sl;
  attr->src_path_bits = wc->dlid_path_bits;
  attr->port_num = port;
  if ((wc->wc_flags & IBV_WC_GRH) == 0) return 0;

  attr->is_global = 1;
  ibv_global_route& route = attr->grh;
  const uint32_t first_word = be32toh(grh->version_tclass_flow);
  if (first_word >> 28 == 6) {
    route = {grh->sgid, first_word & 0xFFFFF, 0, grh->hop_limit,
             static_cast<uint8_t>(first_word >> 20)};
  } else {
    iphdr header;
    std::memcpy(&header, reinterpret_cast<char*>(grh + 1) - sizeof header, sizeof header);
    route = {ipv4_gid(header.saddr), 0, 0, header.ttl, header.tos};
  }
  // Every peer is on this port, so the reply leaves from the GID that the datagram came from.
  // Where it stands twice, the later entry is RoCE v2.
  ibv_gid_entry entry;
  for (uint8_t index = 0; softhca::query_gid_ex(context, port, index, &entry, 0) == 0; ++index) {
    if (std::ranges::equal(entry.gid.raw, route.dgid.raw)) route.sgid_index = index;
  }
  return 0;
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, uint8_t port) {
  ibv_ah_attr attr;
  ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr);
  return softhca::create_ah(pd, &attr);
}

// What the device lacks.

int ibv_rereg_mr(ibv_mr*, int, ibv_pd*, void*, size_t, int) {
  unsupported();
  return IBV_REREG_MR_ERR_INPUT;  // The one code that leaves the region usable.
}
ibv_mr* ibv_reg_dmabuf_mr(ibv_pd*, uint64_t, size_t, uint64_t, int, int) { return no_object(); }
int ibv_resize_cq(ibv_cq*, int) { return unsupported(); }
int ibv_query_ece(ibv_qp*, ibv_ece*) { return unsupported(); }
int ibv_set_ece(ibv_qp*, ibv_ece*) { return unsupported(); }
int ibv_resolve_eth_l2_from_gid(ibv_context*, ibv_ah_attr*, uint8_t[ETHERNET_LL_SIZE], uint16_t*) {
  return -unsupported();
}

// Nothing can be imported, so there is nothing to give back.
ibv_context* ibv_import_device(int) { return no_object(); }
ibv_pd* ibv_import_pd(ibv_context*, uint32_t) { return no_object(); }
ibv_mr* ibv_import_mr(ibv_pd*, uint32_t) { return no_object(); }
ibv_dm* ibv_import_dm(ibv_context*, uint32_t) { return no_object(); }
void ibv_unimport_pd(ibv_pd*) {}
void ibv_unimport_mr(ibv_mr*) {}
void ibv_unimport_dm(ibv_dm*) {}

}  // extern "C"
