// What VAPI puts on the wire, as a native verbs program at the other end sees it. Between two VAPI
// programs, a conversion that is missing on both sides would go unnoticed.
#include <endian.h>

#include "tests/support/hca.h"
#include "verbs_backend/port/port.h"

namespace tests {
namespace {

using verbs_backend::Port;
using verbs_backend::PortError;

class NativePeer : public VapiTest {
 protected:
  // Makes the native side's UD queue pair, on the same port.
  NativePeer() {
    std::vector<verbs_backend::PortChoice> choices;
    require(choose_ports(choices) == PortError::kNone &&
                Port::open(choices[0], port_) == PortError::kNone,
            "no port");
    const verbs_backend::VerbsApi& api = port_->api();
    ibv_pd* domain = own(api.alloc_pd(port_->context()), api.dealloc_pd);
    region_ = own(api.reg_mr_iova2(domain, bytes_.data(), bytes_.size(), address_of(bytes_.data()),
                                   IBV_ACCESS_LOCAL_WRITE),
                  api.dereg_mr);
    cq_ = own(api.create_cq(port_->context(), 8, nullptr, nullptr, 0), api.destroy_cq);
    ibv_qp_init_attr shape{nullptr, cq_, cq_, nullptr, {1, 1, 1, 1, 0}, IBV_QPT_UD, 0};
    qp_ = own(api.create_qp(domain, &shape), api.destroy_qp);

    ibv_qp_attr attr{};
    attr.qkey = kQkey;
    attr.port_num = port_->number();
    for (const auto& [state, mask] :
         {std::pair<ibv_qp_state, int>{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
          {IBV_QPS_RTR, 0},
          {IBV_QPS_RTS, IBV_QP_SQ_PSN}}) {
      attr.qp_state = state;
      require(api.modify_qp(qp_, &attr, IBV_QP_STATE | mask) == 0, "ibv_modify_qp failed");
    }
    attr.ah_attr.dlid = port.lid;
    require(port_->complete_address(attr.ah_attr) == PortError::kNone, "no address");
    address_ = own(api.create_ah(domain, &attr.ah_attr), api.destroy_ah);
  }

  template <typename T>
  T* own(T* object, int (*destroy)(T*)) {
    require(object != nullptr, "a native object could not be made");
    on_teardown([=] { destroy(object); });
    return object;
  }

  std::unique_ptr<Port>& port_ = keep<std::unique_ptr<Port>>();
  const std::span<std::uint8_t> bytes_ = memory(64);
  ibv_mr* region_ = nullptr;
  ibv_cq* cq_ = nullptr;
  ibv_qp* qp_ = nullptr;
  ibv_ah* address_ = nullptr;
};

TEST_F(NativePeer, SeesOurQpNumberThePayloadAloneAndBigEndianImmediateData) {
  const Qp ours = connected_pair({.transport = VAPI_TS_UD}).first;
  ibv_sge entry{address_of(bytes_.data()), 64, region_->lkey};
  ibv_recv_wr receive{0, nullptr, &entry, 1}, *refused;
  ASSERT_EQ(ibv_post_recv(qp_, &receive, &refused), 0);
  ASSERT_OK(ours.send({.opcode = VAPI_SEND_WITH_IMM,
                       .entries = filled_buffer(5, 1).all(),
                       .to = destination({port.lid, qp_->qp_num}),
                       .immediate = 0x01020304}));
  ibv_wc received{};
  ASSERT_TRUE(eventually([&] { return ibv_poll_cq(cq_, 1, &received) == 1; }));
  EXPECT_EQ(received.src_qp, ours.address.qp);
  EXPECT_EQ(received.byte_len, VAPI_GRH_LEN + 5U);
  EXPECT_EQ(be32toh(received.imm_data), 0x01020304U);
  EXPECT_TRUE((Region{0, 0, 0, bytes_}.holds(1, 5, VAPI_GRH_LEN)));
}

TEST_F(NativePeer, SendsImmediateDataThatArrivesInHostOrder) {
  const Qp ours = connected_pair({.transport = VAPI_TS_UD}).first;
  ASSERT_OK(ours.receive({.entries = buffer(64).all()}));
  ibv_send_wr send{}, *refused;
  send.opcode = IBV_WR_SEND_WITH_IMM;
  send.imm_data = htobe32(0x01020304);
  send.wr.ud = {address_, ours.address.qp, kQkey};
  ASSERT_EQ(ibv_post_send(qp_, &send, &refused), 0);
  const VAPI_wc_desc_t received = ours.receive_cq.expect(0);
  EXPECT_EQ(received.imm_data, 0x01020304U);
  EXPECT_EQ(received.remote_node_addr.qp_ety.qp, qp_->qp_num);
}

}  // namespace
}  // namespace tests
