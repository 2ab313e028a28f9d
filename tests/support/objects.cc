#include "tests/support/objects.h"

#include <algorithm>
#include <string>

#include "tests/support/check.h"
#include "tests/support/wait.h"

namespace tests {
namespace {

std::uint8_t pattern_byte(unsigned seed, std::size_t position) {
  return 1 + (seed * 7 + position + position / 251) % 251;
}

template <typename Descriptor, typename Request>
Descriptor common_descriptor(Request& request, VAPI_wr_opcode_t opcode) {
  auto descriptor = junk<Descriptor>();
  descriptor.id = request.id;
  descriptor.opcode = opcode;
  descriptor.comp_type = request.signalled ? VAPI_SIGNALED : VAPI_UNSIGNALED;
  descriptor.sg_lst_len = request.entries.size();
  if (!request.entries.empty()) descriptor.sg_lst_p = request.entries.data();
  return descriptor;
}

template <typename Request>
auto descriptors_of(std::vector<Request>& requests) {
  std::vector<decltype(requests[0].descriptor())> descriptors;
  descriptors.reserve(requests.size() + 1);  // An empty list has an address too.
  for (Request& request : requests) descriptors.push_back(request.descriptor());
  return descriptors;
}

std::string describe(VAPI_wr_id_t id, VAPI_wc_status_t status) {
  return "id " + std::to_string(id) + " with " + VAPI_wc_status_sym(status);
}

}  // namespace

VAPI_sg_lst_entry_t Region::entry(std::size_t offset, std::size_t length) const {
  return {address_of(bytes.data()) + offset, static_cast<u_int32_t>(length), lkey};
}

void Region::fill(unsigned seed) const {
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = pattern_byte(seed, i);
}

bool Region::holds(unsigned seed, std::size_t length, std::size_t offset) const {
  for (std::size_t i = 0; i < length; ++i) {
    if (bytes[offset + i] != pattern_byte(seed, i)) return false;
  }
  return true;
}

bool Region::is_zero(std::size_t offset) const {
  return std::ranges::all_of(bytes.subspan(offset), [](std::uint8_t byte) { return byte == 0; });
}

// Spinning on memory is a race by design.
[[gnu::no_sanitize_thread]] std::uint8_t Region::watch(std::size_t offset) const {
  return *static_cast<volatile std::uint8_t*>(bytes.data() + offset);
}

VAPI_sr_desc_t Send::descriptor() {
  auto descriptor = common_descriptor<VAPI_sr_desc_t>(*this, opcode);
  descriptor.fence = fence;
  descriptor.set_se = solicited;
  if (opcode == VAPI_SEND_WITH_IMM || opcode == VAPI_RDMA_WRITE_WITH_IMM)
    descriptor.imm_data = immediate;
  if (opcode != VAPI_SEND && opcode != VAPI_SEND_WITH_IMM) {
    descriptor.remote_addr = remote.address;
    descriptor.r_key = remote.key;
  }
  if (opcode == VAPI_ATOMIC_CMP_AND_SWP || opcode == VAPI_ATOMIC_FETCH_AND_ADD)
    descriptor.compare_add = compare_add;
  if (opcode == VAPI_ATOMIC_CMP_AND_SWP) descriptor.swap = swap;
  if (to) {
    descriptor.remote_ah = to->address;
    descriptor.remote_qp = to->qp;
    descriptor.remote_qkey = to->qkey;
  }
  return descriptor;
}

VAPI_rr_desc_t Receive::descriptor() {
  return common_descriptor<VAPI_rr_desc_t>(*this, VAPI_RECEIVE);
}

std::optional<VAPI_wc_desc_t> Cq::poll() const {
  auto completion = junk<VAPI_wc_desc_t>();
  const VAPI_ret_t result = VAPI_poll_cq(hca, handle, &completion);
  if (result == VAPI_CQ_EMPTY) return std::nullopt;
  must(result);
  return completion;
}

VAPI_wc_desc_t Cq::next(std::source_location at) const {
  std::optional<VAPI_wc_desc_t> completion;
  require(eventually([&] { return (completion = poll()).has_value(); }), "no completion came", at);
  return *completion;
}

VAPI_wc_desc_t Cq::expect(VAPI_wr_id_t id, VAPI_wc_status_t status, std::source_location at) const {
  const VAPI_wc_desc_t got = next(at);
  if (got.id != id || got.status != status) {
    require(false,
            ("expected " + describe(id, status) + ", got " + describe(got.id, got.status)).c_str(),
            at);
  }
  return got;
}

void Cq::await(VAPI_cqe_num_t count, std::source_location at) const {
  require(eventually([&] { return EVAPI_peek_cq(hca, handle, count) == VAPI_OK; }),
          "too few completions came", at);
}

bool Cq::stays_empty() const {
  return never([&] { return poll().has_value(); });
}

Transition transition(VAPI_ts_type_t transport, VAPI_qp_state_t state, Address peer) {
  Transition step{junk<VAPI_qp_attr_t>(), QP_ATTR_QP_STATE};
  VAPI_qp_attr_t& attr = step.attr;
  const auto set = [&](VAPI_qp_attr_mask_t bit, auto& field, auto value) {
    step.mask |= bit;
    field = value;
  };
  const bool datagram = transport == VAPI_TS_UD;
  const bool reliable = transport == VAPI_TS_RC;
  attr.qp_state = state;
  if (state == VAPI_INIT) {
    set(QP_ATTR_PKEY_IX, attr.pkey_ix, 0);
    set(QP_ATTR_PORT, attr.port, 1);
    if (datagram) {
      set(QP_ATTR_QKEY, attr.qkey, kQkey);
    } else {
      set(QP_ATTR_REMOTE_ATOMIC_FLAGS, attr.remote_atomic_flags, kEveryQpRight);
    }
  } else if (state == VAPI_RTR && !datagram) {
    set(QP_ATTR_AV, attr.av.dlid, peer.lid);
    attr.av.sl = attr.av.src_path_bits = attr.av.static_rate = attr.av.grh_flag = 0;
    set(QP_ATTR_DEST_QP_NUM, attr.dest_qp_num, peer.qp);
    set(QP_ATTR_PATH_MTU, attr.path_mtu, MTU1024);
    set(QP_ATTR_RQ_PSN, attr.rq_psn, 0);
    if (reliable) {
      set(QP_ATTR_QP_OUS_RD_ATOM, attr.qp_ous_rd_atom, 4);
      set(QP_ATTR_MIN_RNR_TIMER, attr.min_rnr_timer, IB_RNR_NAK_TIMER_0_64);
    }
  } else if (state == VAPI_RTS) {
    set(QP_ATTR_SQ_PSN, attr.sq_psn, 0);
    if (reliable) {
      set(QP_ATTR_TIMEOUT, attr.timeout, 14);
      set(QP_ATTR_RETRY_COUNT, attr.retry_count, 7);
      set(QP_ATTR_RNR_RETRY, attr.rnr_retry, 7);
      set(QP_ATTR_OUS_DST_RD_ATOM, attr.ous_dst_rd_atom, 4);
    }
  }
  return step;
}

Transition draining() {
  Transition step = transition(VAPI_TS_RC, VAPI_SQD);
  step.attr.en_sqd_asyn_notif = 1;
  step.mask |= QP_ATTR_EN_SQD_ASYN_NOTIF;
  return step;
}

VAPI_ret_t Qp::modify(Transition step) const {
  VAPI_qp_cap_t ignored;
  return VAPI_modify_qp(hca, handle, &step.attr, &step.mask, &ignored);
}

VAPI_ret_t Qp::move_to(VAPI_qp_state_t state, Address peer) const {
  return modify(transition(transport, state, peer));
}

void Qp::connect(Address peer, VAPI_qp_state_t last) const {
  for (VAPI_qp_state_t state = VAPI_INIT; state <= last; ++state) must(move_to(state, peer));
}

Transition Qp::query() const {
  auto found = junk<Transition>();
  VAPI_qp_init_attr_t ignored;
  must(VAPI_query_qp(hca, handle, &found.attr, &found.mask, &ignored));
  return found;
}

VAPI_ret_t Qp::send(Send request) const {
  VAPI_sr_desc_t descriptor = request.descriptor();
  return VAPI_post_sr(hca, handle, &descriptor);
}

VAPI_ret_t Qp::send_inline(Send request) const {
  VAPI_sr_desc_t descriptor = request.descriptor();
  return EVAPI_post_inline_sr(hca, handle, &descriptor);
}

VAPI_ret_t Qp::receive(Receive request) const {
  VAPI_rr_desc_t descriptor = request.descriptor();
  return VAPI_post_rr(hca, handle, &descriptor);
}

VAPI_ret_t Qp::send_list(std::vector<Send> requests) const {
  return EVAPI_post_sr_list(hca, handle, requests.size(), descriptors_of(requests).data());
}

VAPI_ret_t Qp::receive_list(std::vector<Receive> requests) const {
  return EVAPI_post_rr_list(hca, handle, requests.size(), descriptors_of(requests).data());
}

VAPI_wc_desc_t deliver(const Qp& from, const Qp& to, const Send& send, const Entries& into,
                       std::source_location at) {
  must(to.receive({.id = send.id, .entries = into}), at);
  must(from.send(send), at);
  from.send_cq.expect(send.id, VAPI_SUCCESS, at);
  return to.receive_cq.expect(send.id, VAPI_SUCCESS, at);
}

VAPI_ret_t Srq::receive(Receive request) const {
  VAPI_rr_desc_t descriptor = request.descriptor();
  return VAPI_post_srq(hca, handle, 1, &descriptor, nullptr);
}

}  // namespace tests
