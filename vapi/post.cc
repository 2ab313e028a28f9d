// Posting sends and receives.
//
// VAPI_post_sr and VAPI_post_rr handle the usual request in line: one buffer on a connected queue
// pair, with room on the device. Everything else goes through `post_sr` and `post_rr`.
#include "vapi/post.h"

#include <endian.h>
#include <vapi.h>

#include <array>
#include <cstddef>
#include <span>

#include "base/log.h"
#include "vapi/clean_list.h"
#include "vapi/objects.h"

namespace vapi {
namespace {

using verbs_backend::Posted;

// A gather list reaches the device as it is, and so does an opcode.
static_assert(sizeof(VAPI_sg_lst_entry_t) == sizeof(ibv_sge) &&
              offsetof(VAPI_sg_lst_entry_t, len) == offsetof(ibv_sge, length) &&
              offsetof(VAPI_sg_lst_entry_t, lkey) == offsetof(ibv_sge, lkey));
static_assert(+VAPI_RDMA_WRITE == +IBV_WR_RDMA_WRITE && +VAPI_SEND == +IBV_WR_SEND &&
              +VAPI_ATOMIC_FETCH_AND_ADD == +IBV_WR_ATOMIC_FETCH_AND_ADD);

constexpr std::uint32_t kQpNumberMask = 0xFF'FFFF;

// Between posting a send and `with_send_queue`: success, and a hint.
constexpr VAPI_ret_t kOkAndReceivesAreDue = 1;

enum class Data { kGathered, kInline };
enum class Action { kCheck, kPost };

template <typename Descriptor>
bool has_one_plain_buffer(const Descriptor& request) {
  return request.sg_lst_len == 1 && request.sg_lst_p != nullptr &&
         static_cast<std::int32_t>(request.sg_lst_p->len) > 0;
}

// Fills in all but the list. The device ignores the fields that the opcode does not use.
void translate(const Qp& qp, const VAPI_sr_desc_t& send, ibv_send_wr& wr) {
  wr.wr_id = send.id;
  wr.next = nullptr;
  wr.opcode = static_cast<ibv_wr_opcode>(raw(send.opcode));
  wr.send_flags = qp.send_flags(raw(send.comp_type));
  if ((send.fence | send.set_se) != 0) [[unlikely]] {
    if (send.fence != 0 && qp.initial.ts_type == VAPI_TS_RC) wr.send_flags |= IBV_SEND_FENCE;
    if (send.set_se != 0) wr.send_flags |= IBV_SEND_SOLICITED;
  }
  wr.imm_data = htobe32(send.imm_data);
  wr.wr.rdma.remote_addr = send.remote_addr;
  wr.wr.rdma.rkey = send.r_key;
}

bool allows_opcode(const Qp& qp, std::uint32_t opcode, Data data) {
  if (qp.is_datagram()) return opcode == VAPI_SEND || opcode == VAPI_SEND_WITH_IMM;
  if (qp.initial.ts_type == VAPI_TS_UC || data == Data::kInline) return opcode < VAPI_RDMA_READ;
  return opcode < VAPI_RECEIVE;
}

VAPI_ret_t translate_atomic(const Qp& qp, const VAPI_sr_desc_t& send, ibv_send_wr& wr) {
  if (qp.hca->device.attributes().atomic_cap == IBV_ATOMIC_NONE) {
    base::log_error("this device has no atomic operations: see atomic_cap in VAPI_query_hca_cap");
    return VAPI_ENOSYS_ATOMIC;
  }
  // Some NICs write 8 bytes whatever the entry says, and others insist that it says 8.
  if (wr.num_sge == 0 || wr.sg_list->length < sizeof(std::uint64_t)) return VAPI_EINVAL_LEN;
  wr.num_sge = 1;
  wr.sg_list->length = sizeof(std::uint64_t);
  wr.wr.atomic = {send.remote_addr, send.compare_add, send.swap, send.r_key};
  return VAPI_OK;
}

VAPI_ret_t send_result(Posted posted) {
  return posted == Posted::kYesAndReceivesAreDue ? kOkAndReceivesAreDue : result_of(posted);
}

VAPI_ret_t post_datagram(Qp& qp, const VAPI_sr_desc_t& send, ibv_send_wr& wr, std::uint64_t length,
                         Action action) {
  if (const std::uint32_t mtu = qp.hca->device.datagram_limit(); length > mtu) {
    base::log_error(
        "a UD message is longer than the port's MTU of %u bytes. On Ethernet, turn on jumbo "
        "frames: ip link set INTERFACE mtu 4200",
        mtu);
    return VAPI_EINVAL_LEN;
  }
  return with_locked<Ah>(qp.hca->handle, send.remote_ah, kOwnLock, [&](const Ah& address) {
    if (action == Action::kCheck) return VAPI_ret_t{VAPI_OK};
    wr.wr.ud = {address.ah, send.remote_qp & kQpNumberMask, qp.pair.resolve_qkey(send.remote_qkey)};
    return send_result(qp.pair.sends().post(wr, length, address.ah_owner));
  });
}

VAPI_ret_t post_any_send(Qp& qp, const VAPI_sr_desc_t* send, Data data, Action action) {
  if (send == nullptr) return VAPI_EINVAL_PARAM;
  const std::uint32_t opcode = raw(send->opcode);
  if (!allows_opcode(qp, opcode, data)) return VAPI_EINVAL_OP;
  if (!qp.pair.sends().is_open()) return VAPI_EINVAL_QP_STATE;

  CleanList list;
  std::array<std::byte, kMaxInlineData> joined;
  const ibv_qp_cap& capacity = qp.pair.capacity();
  const VAPI_ret_t listed = data == Data::kInline
                                ? list.join(*send, {joined.data(), capacity.max_inline_data})
                                : list.fill(*send, capacity.max_send_sge);
  if (listed != VAPI_OK) return listed;

  ibv_send_wr wr;
  translate(qp, *send, wr);
  wr.sg_list = list.entries().data();
  wr.num_sge = static_cast<int>(list.entries().size());
  if (data == Data::kInline) wr.send_flags |= IBV_SEND_INLINE;

  std::uint64_t length = list.bytes();
  if (qp.is_datagram()) return post_datagram(qp, *send, wr, length, action);
  if (opcode > VAPI_RDMA_READ) {
    if (const VAPI_ret_t result = translate_atomic(qp, *send, wr); result != VAPI_OK) return result;
    length = sizeof(std::uint64_t);
  }
  if (action == Action::kCheck) return VAPI_OK;
  return send_result(qp.pair.sends().post(wr, length));
}

bool is_usual(const Qp& qp, const VAPI_sr_desc_t* send) {
  return send != nullptr && raw(send->opcode) < qp.plain_opcodes && has_one_plain_buffer(*send);
}

void translate_usual(const Qp& qp, const VAPI_sr_desc_t& send, ibv_send_wr& wr) {
  translate(qp, send, wr);
  wr.sg_list = reinterpret_cast<ibv_sge*>(send.sg_lst_p);
  wr.num_sge = 1;
}

VAPI_ret_t post_directly(Qp& qp, const VAPI_sr_desc_t& send) {
  const std::uint32_t length = send.sg_lst_p->len;
  ibv_send_wr wr;
  translate_usual(qp, send, wr);
  return result_of(qp.pair.sends().post_directly(wr, length));
}

VAPI_ret_t post_send(Qp& qp, const VAPI_sr_desc_t* send) {
  if (!is_usual(qp, send)) return post_any_send(qp, send, Data::kGathered, Action::kPost);
  ibv_send_wr wr;
  translate_usual(qp, *send, wr);
  return send_result(qp.pair.sends().post(wr, send->sg_lst_p->len));
}

VAPI_ret_t post_any_receive(Qp& qp, const VAPI_rr_desc_t* receive, Action action) {
  if (receive == nullptr) return VAPI_EINVAL_PARAM;
  if (qp.parts.srq) return VAPI_EINVAL_SRQ_HNDL;
  if (raw(receive->opcode) != VAPI_RECEIVE) return VAPI_EINVAL_OP;
  if (!qp.pair.receives().is_open()) return VAPI_EINVAL_QP_STATE;
  CleanList list;
  const VAPI_ret_t listed = list.fill(*receive, qp.pair.capacity().max_recv_sge);
  if (listed != VAPI_OK || action == Action::kCheck) return listed;
  return result_of(qp.pair.receives().post(receive->id, list.entries(),
                                           qp.signals_receive(raw(receive->comp_type))));
}

bool is_usual(Qp& qp, const VAPI_rr_desc_t* receive) {
  return receive != nullptr && raw(receive->opcode) == VAPI_RECEIVE &&
         has_one_plain_buffer(*receive) && !qp.is_datagram() && qp.pair.receives().has_fast_room();
}

VAPI_ret_t post_directly(Qp& qp, const VAPI_rr_desc_t& receive) {
  return result_of(qp.pair.receives().post_directly(
      receive.id, {reinterpret_cast<const ibv_sge*>(receive.sg_lst_p), 1},
      qp.signals_receive(raw(receive.comp_type))));
}

VAPI_ret_t post_receive(Qp& qp, const VAPI_rr_desc_t* receive) {
  if (is_usual(qp, receive)) return post_directly(qp, *receive);
  return post_any_receive(qp, receive, Action::kPost);
}

VAPI_ret_t post_shared_receive(Srq& srq, const VAPI_rr_desc_t& receive) {
  if (raw(receive.opcode) != VAPI_RECEIVE) return VAPI_EINVAL_OP;
  CleanList list;
  const VAPI_ret_t listed = list.fill(receive, srq.attributes.max_sentries);
  if (listed != VAPI_OK) return listed;
  const Posted posted = srq.queue->post(receive.id, list.entries());
  return posted == Posted::kFull ? VAPI_EAGAIN : result_of(posted);
}

// Unsignalled receives are reaped here, while a send is on its way and nobody waits for us.
VAPI_ret_t reap_receives(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle) {
  with_locked<Qp>(hca, handle, kReceiveLock, [](Qp& qp) {
    qp.pair.receives().reap();
    return VAPI_OK;
  });
  return VAPI_OK;
}

template <typename Body>
VAPI_ret_t with_send_queue(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t qp, Body body) {
  const VAPI_ret_t result = with_locked<Qp>(hca, qp, kSendLock, body);
  return result == kOkAndReceivesAreDue ? reap_receives(hca, qp) : result;
}

[[gnu::noinline]] VAPI_ret_t post_sr(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle,
                                     const VAPI_sr_desc_t* send) {
  const VAPI_ret_t result =
      with_send_queue(hca, handle, [send](Qp& qp) { return post_send(qp, send); });
  if (!base::may_trace()) return result;
  return trace("VAPI_post_sr", {{"hca", hca}, {"qp", handle}, {"sr", in(send)}}, result);
}

[[gnu::noinline]] VAPI_ret_t post_rr(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle,
                                     const VAPI_rr_desc_t* receive) {
  const VAPI_ret_t result = with_locked<Qp>(
      hca, handle, kReceiveLock, [receive](Qp& qp) { return post_receive(qp, receive); });
  if (!base::may_trace()) return result;
  return trace("VAPI_post_rr", {{"hca", hca}, {"qp", handle}, {"rr", in(receive)}}, result);
}

// Stops at the first request for which `each` fails.
template <typename Descriptor, typename Each>
VAPI_ret_t for_all(std::span<const Descriptor> requests, Each each) {
  for (const Descriptor& request : requests) {
    if (const VAPI_ret_t result = each(request); result < VAPI_OK) return result;
  }
  return VAPI_OK;
}

// Once the first is in, the caller must not be told that the list failed. So a later one that the
// device refuses waits in software, from where it is tried again or fails by its completion. If
// even that is impossible the queue pair fails, which is better than a request that is sent twice.
template <typename Descriptor, typename Post>
VAPI_ret_t post_all(Qp& qp, verbs_backend::WorkQueue& queue, std::span<const Descriptor> requests,
                    Post post) {
  return for_all(requests, [&](const Descriptor& request) {
    const VAPI_ret_t result = post(request);
    if (result >= VAPI_OK || &request == requests.data()) return result;
    queue.defer_next();
    const VAPI_ret_t again = post(request);
    if (again < VAPI_OK) qp.pair.flush();
    return again;
  });
}

// A list is posted whole or not at all, so every request is checked first.
VAPI_ret_t post_sends(Qp& qp, std::span<const VAPI_sr_desc_t> sends) {
  VAPI_ret_t result = for_all(sends, [&](const auto& send) {
    return post_any_send(qp, &send, Data::kGathered, Action::kCheck);
  });
  if (result != VAPI_OK && result != VAPI_EINVAL_SG_NUM) return result;
  if (const Posted room = qp.pair.sends().make_room(sends.size()); room != Posted::kYes) {
    return result_of(room);
  }
  if (result != VAPI_OK) return result;
  return post_all(qp, qp.pair.sends(), sends,
                  [&](const auto& send) { return post_send(qp, &send); });
}

VAPI_ret_t post_receives(Qp& qp, std::span<const VAPI_rr_desc_t> receives) {
  VAPI_ret_t result = for_all(receives, [&](const auto& receive) {
    return post_any_receive(qp, &receive, Action::kCheck);
  });
  if (result == VAPI_OK) result = result_of(qp.pair.receives().make_room(receives.size()));
  if (result != VAPI_OK) return result;
  return post_all(qp, qp.pair.receives(), receives,
                  [&](const auto& receive) { return post_receive(qp, &receive); });
}

template <typename Descriptor>
VAPI_ret_t trace_list(const char* name, VAPI_hca_hndl_t hca, std::uint64_t queue,
                      std::uint32_t count, const Descriptor* requests, VAPI_ret_t result) {
  if (!base::may_trace()) return result;
  return trace(name,
               {{"hca", hca},
                {"queue", queue},
                {"count", count},
                {"first", in(count != 0 ? requests : nullptr)}},
               result);
}

}  // namespace

VAPI_ret_t result_of(Posted posted) {
  switch (posted) {
    case Posted::kYes:
    case Posted::kYesAndReceivesAreDue:
      return VAPI_OK;
    case Posted::kWrongState:
      return VAPI_EINVAL_QP_STATE;
    case Posted::kFull:
      return VAPI_E2BIG_WR_NUM;
    case Posted::kNoMemory:
      return VAPI_EAGAIN;
    case Posted::kRefused:
      break;
  }
  return VAPI_EINVAL_PARAM;
}

extern "C" {

[[gnu::flatten]] VAPI_ret_t VAPI_post_sr(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle,
                                         VAPI_sr_desc_t* send) {
  return try_usual_case<Qp>(
      hca, handle, kSendLock,
      [=](Qp& qp) { return is_usual(qp, send) && qp.pair.sends().can_post_directly(); },
      [=](Qp& qp) { return post_directly(qp, *send); }, [=] { return post_sr(hca, handle, send); });
}

[[gnu::flatten]] VAPI_ret_t VAPI_post_rr(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle,
                                         VAPI_rr_desc_t* receive) {
  return try_usual_case<Qp>(
      hca, handle, kReceiveLock, [=](Qp& qp) { return is_usual(qp, receive); },
      [=](Qp& qp) { return post_directly(qp, *receive); },
      [=] { return post_rr(hca, handle, receive); });
}

VAPI_ret_t EVAPI_post_inline_sr(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle, VAPI_sr_desc_t* send) {
  const VAPI_ret_t result = with_send_queue(
      hca, handle, [&](Qp& qp) { return post_any_send(qp, send, Data::kInline, Action::kPost); });
  if (!base::may_trace()) return result;
  return trace(__func__, {{"hca", hca}, {"qp", handle}, {"sr", in(send)}}, result);
}

VAPI_ret_t EVAPI_post_sr_list(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle, u_int32_t count,
                              VAPI_sr_desc_t* sends) {
  const VAPI_ret_t result = with_send_queue(hca, handle, [&](Qp& qp) {
    return count == 0 || sends == nullptr ? VAPI_EINVAL_PARAM : post_sends(qp, {sends, count});
  });
  return trace_list(__func__, hca, handle, count, sends, result);
}

VAPI_ret_t EVAPI_post_rr_list(VAPI_hca_hndl_t hca, VAPI_qp_hndl_t handle, u_int32_t count,
                              VAPI_rr_desc_t* receives) {
  const VAPI_ret_t result = with_locked<Qp>(hca, handle, kReceiveLock, [&](Qp& qp) {
    return count == 0 || receives == nullptr ? VAPI_EINVAL_PARAM
                                             : post_receives(qp, {receives, count});
  });
  return trace_list(__func__, hca, handle, count, receives, result);
}

VAPI_ret_t VAPI_post_srq(VAPI_hca_hndl_t hca, VAPI_srq_hndl_t handle, u_int32_t count,
                         VAPI_rr_desc_t* receives, u_int32_t* posted_count) {
  std::uint32_t posted = 0;
  const VAPI_ret_t result = with_locked<Srq>(hca, handle, kOwnLock, [&](Srq& srq) {
    if (count != 0 && receives == nullptr) return VAPI_ret_t{VAPI_EINVAL_PARAM};
    return for_all<VAPI_rr_desc_t>({receives, count}, [&](const auto& receive) {
      const VAPI_ret_t one = post_shared_receive(srq, receive);
      if (one == VAPI_OK) ++posted;
      return one;
    });
  });
  if (posted_count != nullptr) *posted_count = posted;
  return trace_list(__func__, hca, handle, count, receives, result);
}

}  // extern "C"
}  // namespace vapi
