// For the device's own tests: one end of a connection, in plain verbs.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <span>
#include <stdexcept>

#include "softhca/softhca.h"
#include "tests/support/wait.h"

namespace softhca::testing {

inline constexpr unsigned kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                       IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

template <typename T>
T* made(T* object) {
  if (object == nullptr) throw std::system_error(errno, std::generic_category());
  return object;
}

// Registered memory, as a peer needs to know it.
struct Target {
  uint64_t address;
  uint32_t key;

  Target operator+(size_t offset) const { return {address + offset, key}; }
};
inline Target target_of(const ibv_mr* region) {
  return {reinterpret_cast<uintptr_t>(region->addr), region->rkey};
}

// Closing the device destroys all that was made on it.
class End {
 public:
  explicit End(int cq_size = 1024) : cq(made(create_cq(context, cq_size, nullptr, nullptr, 0))) {}
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() { EXPECT_EQ(close_device(context), 0); }

  ibv_mr* enrol(void* memory, size_t length, unsigned access = kAllAccess) const {
    return made(reg_mr_iova2(pd, memory, length, reinterpret_cast<uintptr_t>(memory), access));
  }

  ibv_qp* try_qp(ibv_qp_cap cap, ibv_qp_type type = IBV_QPT_RC, ibv_srq* srq = nullptr) const {
    ibv_qp_init_attr init{nullptr, cq, cq, srq, cap, type, 0};
    return create_qp(pd, &init);
  }
  ibv_qp* new_qp(ibv_srq* srq = nullptr) const {
    return made(try_qp({16, 16, 4, 4, 0}, IBV_QPT_RC, srq));
  }

  ibv_ah_attr own_address() const {
    ibv_port_attr port{};
    query_port(context, 1, &port);
    ibv_gid_entry gid{};
    query_gid_ex(context, 1, 0, &gid, 0);
    ibv_ah_attr address{};
    address.port_num = 1;
    address.dlid = port.lid;
    address.is_global = port.lid == 0 ? 1 : 0;
    address.grh.dgid = gid.gid;
    return address;
  }

  static constexpr int kToInit =
      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  static constexpr int kToRtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  static constexpr int kToRts = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

  // Retries that never run out.
  ibv_qp_attr attributes_for(uint32_t peer_qpn) const {
    ibv_qp_attr attr{};
    attr.port_num = 1;
    attr.qp_access_flags = kAllAccess;
    attr.ah_attr = own_address();
    attr.path_mtu = IBV_MTU_1024;
    attr.dest_qp_num = peer_qpn;
    attr.max_rd_atomic = attr.max_dest_rd_atomic = attr.min_rnr_timer = 1;
    attr.timeout = 31;
    attr.retry_cnt = attr.rnr_retry = 7;
    return attr;
  }
  static int move(ibv_qp* qp, ibv_qp_attr attr, ibv_qp_state state, int mask = IBV_QP_STATE) {
    attr.qp_state = state;
    return modify_qp(qp, &attr, mask);
  }
  static void connect(ibv_qp* qp, const ibv_qp_attr& attr) {
    EXPECT_EQ(move(qp, attr, IBV_QPS_INIT, kToInit), 0);
    EXPECT_EQ(move(qp, attr, IBV_QPS_RTR, kToRtr), 0);
    EXPECT_EQ(move(qp, attr, IBV_QPS_RTS, kToRts), 0);
  }
  void connect(ibv_qp* qp, uint32_t peer_qpn) const { connect(qp, attributes_for(peer_qpn)); }
  std::pair<ibv_qp*, ibv_qp*> loopback() const {
    const std::pair pair(new_qp(), new_qp());
    connect(pair.first, pair.second->qp_num);
    connect(pair.second, pair.first->qp_num);
    return pair;
  }
  template <typename Channel>
  ibv_qp* connect_over(const Channel& channel, ibv_srq* srq = nullptr) const {
    ibv_qp* const qp = new_qp(srq);
    connect(qp, channel.exchange(qp->qp_num));
    channel.meet();
    return qp;
  }

  static int post(ibv_qp* qp, ibv_wr_opcode opcode, Target local, uint32_t length,
                  Target remote = {}, unsigned flags = IBV_SEND_SIGNALED) {
    ibv_sge buffer{local.address, length, local.key};
    ibv_send_wr request{};
    request.sg_list = &buffer;
    request.num_sge = 1;
    request.opcode = opcode;
    request.send_flags = flags;
    request.wr.rdma = {remote.address, remote.key};
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(qp, &request, &bad);
  }
  static int receive(ibv_qp* qp, Target into, uint32_t length, uint64_t id = 0) {
    ibv_sge buffer{into.address, length, into.key};
    ibv_recv_wr request{id, nullptr, &buffer, 1};
    ibv_recv_wr* bad = nullptr;
    return qp->srq != nullptr ? ibv_post_srq_recv(qp->srq, &request, &bad)
                              : ibv_post_recv(qp, &request, &bad);
  }

  std::optional<ibv_wc> poll() const {
    ibv_wc completion{};
    return ibv_poll_cq(cq, 1, &completion) == 1 ? std::optional(completion) : std::nullopt;
  }
  ibv_wc wait() const {
    std::optional<ibv_wc> completion;
    if (!tests::eventually([&] { return (completion = poll()).has_value(); })) {
      throw std::runtime_error("no completion");
    }
    return *completion;
  }
  ibv_wc_status perform(ibv_qp* qp, ibv_wr_opcode opcode, Target local, uint32_t length,
                        Target remote = {}) const {
    EXPECT_EQ(post(qp, opcode, local, length, remote), 0);
    return wait().status;
  }

  ibv_context* const context = made(open_device(device()));
  ibv_pd* const pd = made(alloc_pd(context));
  ibv_cq* const cq;
};

}  // namespace softhca::testing
