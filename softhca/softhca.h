// The embedded device: a verbs device whose wire is memory shared by one user's processes.
//
// Each function here stands for the libibverbs function of the same name with "ibv_" before it,
// and has its arguments, results and errno. Posting, polling, arming and memory windows go through
// `ibv_context::ops`, so the inline functions of <infiniband/verbs.h> work as they are.
// Nothing throws.
#pragma once

#include <infiniband/verbs.h>
#include <poll.h>

#include <cstddef>
#include <cstdint>
#include <ctime>

namespace softhca {

inline constexpr char kDeviceName[] = "softhca0";

// The one device. It lives as long as the process, and asking for it opens nothing.
ibv_device* device();
__be64 device_guid();

ibv_context* open_device(ibv_device* device);
int close_device(ibv_context* context);
int query_device(ibv_context* context, ibv_device_attr* attr);
int query_port(ibv_context* context, uint8_t port, ibv_port_attr* attr);
int query_gid_ex(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry,
                 uint32_t flags);
int query_pkey(ibv_context* context, uint8_t port, int index, __be16* pkey);
int get_async_event(ibv_context* context, ibv_async_event* event);
void ack_async_event(ibv_async_event* event);

ibv_pd* alloc_pd(ibv_context* context);
int dealloc_pd(ibv_pd* pd);
ibv_mr* reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access);
int dereg_mr(ibv_mr* mr);

ibv_comp_channel* create_comp_channel(ibv_context* context);
int destroy_comp_channel(ibv_comp_channel* channel);
ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                  int vector);
int destroy_cq(ibv_cq* cq);
int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context);
void ack_cq_events(ibv_cq* cq, unsigned count);

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr);
int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask);
int query_srq(ibv_srq* srq, ibv_srq_attr* attr);
int destroy_srq(ibv_srq* srq);

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr);
int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask);
int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr);
int query_qp_data_in_order(ibv_qp* qp, ibv_wr_opcode opcode, uint32_t flags);
int destroy_qp(ibv_qp* qp);
ibv_qp_ex* qp_to_qp_ex(ibv_qp* qp);

ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr);
int destroy_ah(ibv_ah* ah);
int attach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid);
int detach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid);

// ppoll(2) for the threads of a library that sits on this device. Pages are only moved into shared
// memory while no other thread can touch them, and a thread that sleeps here is known not to.
// `fds` must be on the caller's stack.
int idle_poll(pollfd* fds, nfds_t count, const timespec* timeout);

}  // namespace softhca
