#include "tests/model/reference.h"

#include "tests/support/check.h"

namespace tests::model {
namespace {

bool is_send(VAPI_wr_opcode_t opcode) {
  return opcode == VAPI_SEND || opcode == VAPI_SEND_WITH_IMM;
}

bool has_immediate(VAPI_wr_opcode_t opcode) {
  return opcode == VAPI_SEND_WITH_IMM || opcode == VAPI_RDMA_WRITE_WITH_IMM;
}

VAPI_cqe_opcode_t completion_opcode(VAPI_wr_opcode_t opcode, bool of_sender) {
  if (!of_sender) return is_send(opcode) ? VAPI_CQE_RQ_SEND_DATA : VAPI_CQE_RQ_RDMA_WITH_IMM;
  if (is_send(opcode)) return VAPI_CQE_SQ_SEND_DATA;
  return opcode == VAPI_RDMA_READ ? VAPI_CQE_SQ_RDMA_READ : VAPI_CQE_SQ_RDMA_WRITE;
}

}  // namespace

bool takes_a_receive(VAPI_wr_opcode_t opcode) { return is_send(opcode) || has_immediate(opcode); }

Room Queue::room_for(std::size_t count) const {
  if (requests_.size() + count <= depth_) return Room::kYes;
  return requests_.size() - silent_ + count > depth_ ? Room::kNo : Room::kEither;
}

Request Queue::pop() {
  const Request request = requests_.front();
  requests_.pop_front();
  if (done_ > 0) {
    --done_;
    silent_ -= !request.signalled;
  }
  return request;
}

std::optional<Transfer> Queue::transfer_of(const Request& request) const {
  if (!sends_)
    return Transfer{request.sender, is_send(request.opcode) ? request.id : request.sender,
                    request.length};
  if (is_send(request.opcode)) return std::nullopt;
  return Transfer{request.id, request.id, request.length};
}

void Queue::check_success(const Request& request, const VAPI_wc_desc_t& completion) const {
  require(request.signalled, "an unsignalled request completed");
  require(!flushing_, "a success came after an error");
  require(completion.opcode == completion_opcode(request.opcode, sends_), "wrong opcode");
  require(completion.byte_len == request.length, "wrong byte_len");
  require(completion.imm_data_valid == has_immediate(request.opcode), "wrong imm_data_valid");
  require(sends_ || !completion.imm_data_valid || completion.imm_data == request.sender,
          "wrong imm_data");
}

void Queue::name_oldest(VAPI_wr_id_t id) {
  require(!requests_.empty(), "a shared receive completed that nothing was sent to");
  requests_.front().id = id;
}

std::vector<Transfer> Queue::accept(const VAPI_wc_desc_t& completion) {
  std::vector<Transfer> transfers;
  u_int32_t slots = 1;
  for (; !requests_.empty() && requests_.front().id != completion.id; ++slots) {
    require(done_ > 0 && !requests_.front().signalled && !flushing_, "a completion was skipped");
    if (const auto transfer = transfer_of(pop())) transfers.push_back(*transfer);
  }
  require(!requests_.empty(), "a completion came twice, or for no request");
  const bool done = done_ > 0;
  const Request request = pop();
  // An SRQ's good receives leave the count unwritten.
  require(depth_ == 0 || completion.free_res_count == slots, "wrong free_res_count");

  if (completion.status == VAPI_SUCCESS) {
    require(done, "a request completed that cannot have been carried out");
    check_success(request, completion);
    if (const auto transfer = transfer_of(request)) transfers.push_back(*transfer);
    return transfers;
  }
  require(failed_ && !(done && request.signalled), "a sound request failed");
  // The two ends fail one after the other, and a waiting send may notice.
  const bool peer_failed_first = sends_ && !flushing_ && completion.status == VAPI_RETRY_EXC_ERR;
  require(completion.status == request.failure || peer_failed_first, "wrong status");
  require(completion.opcode == completion_opcode(VAPI_SEND, sends_), "wrong opcode of an error");
  flushing_ = true;
  return transfers;
}

void End::run(End& peer) {
  while (!draining && !sends.failed()) {
    const Request* send = sends.next_to_do();
    if (send == nullptr) return;
    VAPI_wr_id_t target = send->id;
    if (takes_a_receive(send->opcode)) {
      if (peer.srq != nullptr) peer.receives.post({});
      Request* receive = peer.receives.next_to_do();
      if (receive == nullptr) return;
      receive->opcode = send->opcode;
      receive->length = send->length;
      receive->sender = send->id;
      if (is_send(send->opcode)) target = receive->id;
      peer.receives.mark_done();
    }
    // Where a send to an SRQ lands is not known, but its completion is due.
    if (!is_send(send->opcode) || peer.srq == nullptr)
      last_transfer = Transfer{send->id, target, send->length};
    sends.mark_done();
  }
}

std::vector<Transfer> End::accept(const VAPI_wc_desc_t& completion) {
  if (completion.opcode < VAPI_CQE_RQ_SEND_DATA) return sends.accept(completion);
  if (srq != nullptr) {
    require(srq->unseen.erase(completion.id) == 1, "a shared receive completed twice");
    require(completion.id > last_shared_receive, "shared receives were taken out of order");
    last_shared_receive = completion.id;
    --srq->outstanding;
    receives.name_oldest(completion.id);
  }
  return receives.accept(completion);
}

}  // namespace tests::model
