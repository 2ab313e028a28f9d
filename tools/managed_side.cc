#include "tools/managed_side.h"

namespace tools {
namespace {

using verbs_backend::CompletionQueue;
using verbs_backend::Polled;
using verbs_backend::Posted;
using Guard = base::BiasedLock::Guard;

verbs_backend::PortChoice port_of(const PingPongOptions& options) {
  std::vector<verbs_backend::PortChoice> choices;
  if (choose_ports(choices) != verbs_backend::PortError::kNone || options.hca_index < 0 ||
      options.hca_index >= std::ssize(choices)) {
    fail("cannot open %s; vstat lists what there is", options.hca_name());
  }
  return choices[options.hca_index];
}

void require_posted(Posted posted, const char* what) {
  if (posted != Posted::kYes && posted != Posted::kYesAndReceivesAreDue)
    fail("cannot post a %s", what);
}

int drain(CompletionQueue& cq, const char* what) {
  const Guard guard(cq.lock());
  for (int count = 0;; ++count) {
    ibv_wc_status status = IBV_WC_SUCCESS;
    const Polled polled = cq.poll([&](const auto& /*request*/, const ibv_wc& completion,
                                      auto /*slots*/) { status = completion.status; });
    if (polled == Polled::kEmpty) return count;
    if (polled == Polled::kDeviceFailed) fail("cannot poll the CQ");
    if (status != IBV_WC_SUCCESS) {
      fail("a %s has failed with \"%s\"; has the peer died, or has it another size?", what,
           ibv_wc_status_str(status));
    }
  }
}

}  // namespace

ManagedSide::ManagedSide(const PingPongOptions& options)
    : options_(options),
      device_(port_of(options)),
      pd_(device_.allocate_pd()),
      buffer_(2 * std::size_t(options.size)),
      region_(device_.register_memory(pd_.get(), buffer_.data(), buffer_.size(),
                                      reinterpret_cast<std::uintptr_t>(buffer_.data()),
                                      IBV_ACCESS_LOCAL_WRITE)),
      send_cq_(device_, send_lock_, options.receive_depth),
      receive_cq_(device_, receive_lock_, options.receive_depth),
      qp_(device_, {.type = IBV_QPT_RC,
                    .pd = pd_.get(),
                    .send_cq = &send_cq_,
                    .receive_cq = &receive_cq_,
                    .capacity = {.max_send_wr = std::uint32_t(options.receive_depth),
                                 .max_recv_wr = std::uint32_t(options.receive_depth),
                                 .max_send_sge = 1,
                                 .max_recv_sge = 1,
                                 .max_inline_data = 0},
                    .managed_sends = true}),
      management_(device_),
      address_(Endpoint::make(device_.port().lid(), qp_.number())) {}

void ManagedSide::connect(const Endpoint& remote) {
  ibv_qp_attr attr{};
  attr.ah_attr.dlid = remote.lid;
  attr.ah_attr.sl = options_.service_level;
  attr.path_mtu = static_cast<ibv_mtu>(options_.mtu_code());
  attr.dest_qp_num = remote.qp_number;
  attr.rq_psn = remote.psn;
  attr.max_dest_rd_atomic = attr.max_rd_atomic = 1;
  attr.min_rnr_timer = 12;  // 0.64 ms
  attr.sq_psn = address_.psn;
  attr.timeout = 14;
  attr.retry_cnt = attr.rnr_retry = 7;
  const auto move_to = [&](ibv_qp_state state, int mask) {
    attr.qp_state = state;
    qp_.modify(attr, IBV_QP_STATE | mask);
  };
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_to(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                           IBV_QP_MAX_QP_RD_ATOMIC);
}

void ManagedSide::post_exchange() {
  ibv_sge entry{reinterpret_cast<std::uintptr_t>(buffer_.data()), std::uint32_t(options_.size),
                region_->lkey};
  {
    const Guard guard(receive_lock_);
    require_posted(qp_.receives().post(0, {&entry, 1}, true), "receive");
  }
  entry.addr += options_.size;
  ibv_send_wr send{};
  send.sg_list = &entry;
  send.num_sge = 1;
  send.opcode = IBV_WR_SEND;
  send.send_flags = IBV_SEND_SIGNALED;
  {
    const Guard guard(send_lock_);
    require_posted(qp_.sends().post(send, entry.length), "send");
  }
  if (options_.is_client()) management_.post_enable(qp_, 1);
  management_.post_wait(receive_cq_, 1);
  if (!options_.is_client()) management_.post_enable(qp_, 1);
}

bool ManagedSide::poll() {
  const std::int64_t before = sent_ + received_;
  sent_ += drain(send_cq_, "send");
  received_ += drain(receive_cq_, "receive");
  return sent_ + received_ != before;
}

}  // namespace tools
