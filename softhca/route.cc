#include "softhca/route.h"

namespace softhca {

Outcome Route::bind(const Credentials& sender) {
  target = nullptr;
  if (peer == nullptr || peer->state() == Peer::State::kGone) return Outcome::kGone;
  if (peer->state() == Peer::State::kGreeting) return Outcome::kConnecting;
  arena = &peer->arena();
  header = &arena->header();
  recent_remote_key = nullptr;
  SharedQp* const qp = header->alive() ? arena->find_qp(qpn) : nullptr;
  if (qp == nullptr) return Outcome::kGone;

  gate = qp->gate.load(std::memory_order_acquire);
  const uint64_t born = qp->birth;
  const ibv_qp_state state = qp->state;
  const bool failed = state == IBV_QPS_ERR || qp->fault != Fault::kNone;
  if (born == 0 || failed || (birth != 0 && birth != born)) return Outcome::kGone;
  if (sender.type != IBV_QPT_UD) birth = born;
  if (gate % 2 == 0) return state < IBV_QPS_RTR ? Outcome::kNoAnswer : Outcome::kBusy;

  terms = qp->terms;
  std::atomic_thread_fence(std::memory_order_acquire);
  if (qp->gate != gate) return Outcome::kBusy;
  if (terms.type != sender.type) return Outcome::kNoAnswer;
  if (sender.type != IBV_QPT_UD && terms.dest_qpn != sender.qpn) return Outcome::kNoAnswer;
  if (sender.type == IBV_QPT_RC && terms.psn != sender.psn) return Outcome::kNoAnswer;

  receives = arena->at<ReceiveRing>(terms.receive_queue);
  completions = arena->at<CompletionRing>(terms.receive_cq);
  if (receives == nullptr || completions == nullptr) return Outcome::kGone;
  next_receive = receives->next();
  target = qp;
  return Outcome::kDone;
}

}  // namespace softhca
