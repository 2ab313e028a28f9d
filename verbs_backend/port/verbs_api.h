// The control calls of a verbs device, from libibverbs or from the embedded device.
//
// Each member has the arguments, results and errno of the libibverbs function with "ibv_" before
// its name. Posting, polling, arming and memory windows need no table: the inline functions of
// <infiniband/verbs.h> reach them through `ibv_context::ops`.
#pragma once

#include <infiniband/verbs.h>
#include <poll.h>

#include <cstdint>
#include <ctime>

namespace verbs_backend {

struct VerbsApi {
  decltype(&ibv_open_device) open_device;
  decltype(&ibv_close_device) close_device;
  decltype(&ibv_query_device) query_device;
  int (*query_port)(ibv_context* context, std::uint8_t port, ibv_port_attr* attr);
  decltype(&ibv_query_gid_ex) query_gid_ex;
  decltype(&ibv_query_pkey) query_pkey;
  decltype(&ibv_get_async_event) get_async_event;
  decltype(&ibv_ack_async_event) ack_async_event;

  decltype(&ibv_alloc_pd) alloc_pd;
  decltype(&ibv_dealloc_pd) dealloc_pd;
  decltype(&ibv_reg_mr_iova2) reg_mr_iova2;
  decltype(&ibv_dereg_mr) dereg_mr;

  decltype(&ibv_create_comp_channel) create_comp_channel;
  decltype(&ibv_destroy_comp_channel) destroy_comp_channel;
  decltype(&ibv_create_cq) create_cq;
  decltype(&ibv_destroy_cq) destroy_cq;
  decltype(&ibv_get_cq_event) get_cq_event;
  decltype(&ibv_ack_cq_events) ack_cq_events;

  decltype(&ibv_create_srq) create_srq;
  decltype(&ibv_modify_srq) modify_srq;
  decltype(&ibv_query_srq) query_srq;
  decltype(&ibv_destroy_srq) destroy_srq;

  decltype(&ibv_create_qp) create_qp;
  decltype(&ibv_modify_qp) modify_qp;
  decltype(&ibv_query_qp) query_qp;
  decltype(&ibv_query_qp_data_in_order) query_qp_data_in_order;
  decltype(&ibv_destroy_qp) destroy_qp;

  decltype(&ibv_create_ah) create_ah;
  decltype(&ibv_destroy_ah) destroy_ah;
  decltype(&ibv_attach_mcast) attach_mcast;
  decltype(&ibv_detach_mcast) detach_mcast;

  // ppoll(2), where the library's own threads sleep. `fds` must be on the caller's stack.
  int (*idle_poll)(pollfd* fds, nfds_t count, const timespec* timeout);
};

}  // namespace verbs_backend
