#include "softhca/qp.h"

#include "softhca/operations.h"
#include "softhca/port.h"
#include "softhca/softhca.h"
#include "softhca/transitions.h"

namespace softhca {
namespace {

using Guard = base::BiasedLock::Guard;

Cq& required_cq(ibv_cq* cq, const Pd& pd) {
  require(cq != nullptr && cq->context == pd.context);
  return Cq::of(cq);
}

}  // namespace

Qp::Qp(Pd& pd, ibv_qp_init_attr& init)
    : ibv_qp_ex{},
      Resource(pd.owner(), kQp),
      pd_(pd),
      send_cq_(required_cq(init.send_cq, pd)),
      receive_cq_(required_cq(init.recv_cq, pd)),
      receives_(init.srq != nullptr
                    ? srq_.emplace(Srq::of(init.srq))->receives()
                    : own_receives_.emplace(pd, init.cap.max_recv_wr, init.cap.max_recv_sge,
                                            init.qp_type == IBV_QPT_UD)),
      sends_(pd, *send_cq_, init, attributes_) {
  require(init.qp_type == IBV_QPT_RC || init.qp_type == IBV_QPT_UD ||
              (init.qp_type == IBV_QPT_UC && model().has_uc),
          EOPNOTSUPP);
  init.cap.max_recv_wr = srq_ ? 0 : receives_.depth();
  init.cap.max_recv_sge = srq_ ? 0 : receives_.max_sge();
  init_ = init;
  qp_base.context = pd.context;
  qp_base.qp_context = init.qp_context;
  qp_base.pd = &pd;
  qp_base.send_cq = init.send_cq;
  qp_base.recv_cq = init.recv_cq;
  qp_base.srq = init.srq;
  qp_base.qp_type = init.qp_type;

  const std::lock_guard lock(node().mutex());
  qp_base.qp_num = number_ = node().add_qp(*this);
  shared_ = node().arena().find_qp(number_);
  shared_->birth = node().new_id();
  sends_.identify(number_, *shared_);
}

Qp::~Qp() {
  groups_.clear();
  const std::lock_guard lock(node().mutex());
  const Guard guard(lock_);
  shared_->birth = 0;
  reset();
  node().remove_qp(*this, !has_stragglers_);
  // A stopped sender's late completion may be on its way through a poll.
  if (has_stragglers_) receive_cq_->settle([] {});
}

void Qp::set_state(ibv_qp_state state) { shared_->state = state_ = state; }

void Qp::raise(ibv_event_type type) {
  owner().raise(*this, {.element = {.qp = &qp_base}, .event_type = type});
}

void Qp::modify(const ibv_qp_attr& attr, int mask) {
  std::unique_lock lock(node().mutex());
  absorb_flags();
  check_transition(owner(), qp_base.qp_type, state(), attr, mask);

  std::shared_ptr<Peer> peer;
  if ((mask & IBV_QP_DEST_QPN) != 0) {
    // The peer's thread may be waiting for ours in the same way, and ours needs the lock.
    lock.unlock();
    peer = node().fabric().connect(slot_of(attr.dest_qp_num));
    if (peer != nullptr) node().fabric().await_greeting(*peer);
    if (peer != nullptr && peer->state() == Peer::State::kGone)
      require(peer->refusal() == 0, peer->refusal());
    lock.lock();
    check_transition(owner(), qp_base.qp_type, state(), attr, mask);
  }

  bool must_watch = false;
  {
    const Guard guard(lock_);
    apply(attr, mask, std::move(peer));
    must_watch = sends_.has_started() && !std::exchange(watched_, true);
    qp_base.state = state();
  }
  lock.unlock();
  if (must_watch) node().watch(*this);
}

void Qp::apply(const ibv_qp_attr& attr, int mask, std::shared_ptr<Peer> peer) {
  const ibv_qp_state from = state();
  const ibv_qp_state to = (mask & IBV_QP_STATE) != 0 ? attr.qp_state : from;
  if (to == IBV_QPS_RESET) return reset();
  if (to == IBV_QPS_ERR) return enter_error();

  copy_attributes(attr, mask, attributes_);
  if ((mask & IBV_QP_DEST_QPN) != 0) sends_.connect(std::move(peer));
  if (from == IBV_QPS_RTR) sends_.start();
  if (to >= IBV_QPS_RTR) open_gate();
  set_state(to);
  if (from == to) return;
  sends_.pause(to == IBV_QPS_SQD);
  owes_drain_event_ = (mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) != 0 && attr.en_sqd_async_notify != 0;
  report_drain();
}

void Qp::report_drain() {
  if (state() == IBV_QPS_SQD && !sends_.has_started() && std::exchange(owes_drain_event_, false)) {
    raise(IBV_EVENT_SQ_DRAINED);
  }
}

void Qp::query(ibv_qp_attr& attr, ibv_qp_init_attr& init) {
  const std::lock_guard lock(node().mutex());
  absorb_flags();
  const Guard guard(lock_);
  attr = attributes_;
  attr.sq_draining = state() == IBV_QPS_SQD && sends_.has_started() ? 1 : 0;
  attr.cur_qp_state = attr.qp_state = qp_base.state = state();
  attr.cap = init_.cap;
  init = init_;
}

void Qp::open_gate() {
  const QpTerms terms = {.receive_queue = receives_.block().offset(),
                         .receive_cq = receive_cq_->block().offset(),
                         .type = qp_base.qp_type,
                         .pd = pd_->handle,
                         .access = attributes_.qp_access_flags,
                         .qkey = attributes_.qkey,
                         .dest_qpn = attributes_.dest_qp_num,
                         .psn = attributes_.rq_psn,
                         .rnr_timer = attributes_.min_rnr_timer,
                         .read_depth = attributes_.max_dest_rd_atomic};
  uint64_t gate = shared_->gate;
  if (may_have_senders_) {
    // If a sender has closed it, its fault is on the way.
    if (terms == shared_->terms || gate % 2 == 0) return;
    if (!shared_->gate.compare_exchange_strong(gate, gate + 1)) return;
  }
  shared_->terms = terms;
  ++shared_->gate;
  may_have_senders_ = true;
}

// When this returns, no sender takes a receive or touches memory through this QP any more.
void Qp::close_gate() {
  if (!std::exchange(may_have_senders_, false)) return;
  shared_->gate = (shared_->gate + 2) & ~uint64_t{1};
  const Traffic::Stragglers stragglers = node().fabric().traffic().await_visitors(
      {.sender = qp_base.qp_type == IBV_QPT_UD ? kAnybody : attributes_.dest_qp_num,
       .target = number_,
       .lost = kAllAddresses});
  if (!stragglers.any) return;
  node().keys().withdraw_shared_pages(stragglers.touching);
  receives_.allow_for_straggler();
  receive_cq_->block().abandon();
  has_stragglers_ = true;
}

void Qp::flush_receives() {
  if (srq_) return;
  receive_cq_->settle([this] {
    receives_.flush(
        [this](uint64_t id) { receive_cq_->add_error(number_, id, IBV_WC_WR_FLUSH_ERR); });
  });
}

void Qp::enter_error() {
  const bool is_new = state() != IBV_QPS_ERR;
  set_state(IBV_QPS_ERR);
  close_gate();
  sends_.flush();
  flush_receives();
  if (is_new && srq_) raise(IBV_EVENT_QP_LAST_WQE_REACHED);
}

// Only RC ends the connection for a failed send.
void Qp::flush_if_failed() {
  if (state() == IBV_QPS_ERR || (sends_.has_failed() && qp_base.qp_type == IBV_QPT_RC)) {
    enter_error();
  } else if (state() == IBV_QPS_SQE || sends_.has_failed()) {
    set_state(IBV_QPS_SQE);
    sends_.flush();
  }
}

void Qp::reset() {
  set_state(IBV_QPS_RESET);
  close_gate();
  shared_->fault = Fault::kNone;
  shared_->reached_in_rtr = contact_reported_ = false;
  sends_.reset();
  receive_cq_->settle([this] {
    receive_cq_->remove_all_of(number_);
    if (!srq_) receives_.flush([](uint64_t) {});
  });
  attributes_ = {};
}

void Qp::absorb_flags() {
  if (shared_->reached_in_rtr && !std::exchange(contact_reported_, true)) raise(IBV_EVENT_COMM_EST);
  const Fault fault = shared_->fault;
  if (fault == Fault::kNone || !may_have_senders_) return;
  const Guard guard(lock_);
  if (fault == Fault::kInvalidRequest) raise(IBV_EVENT_QP_REQ_ERR);
  if (fault == Fault::kAccessViolation) raise(IBV_EVENT_QP_ACCESS_ERR);
  enter_error();
}

bool Qp::retry() {
  const Guard guard(lock_);
  if (state() >= IBV_QPS_SQE || !sends_.has_started()) return false;
  const bool progress = sends_.drain();
  if (sends_.has_failed()) {
    const base::CancellationDeferred deferred;
    flush_if_failed();
  }
  report_drain();
  return progress;
}

bool Qp::stop_watching() {
  const Guard guard(lock_);
  watched_ = sends_.has_started();
  return !watched_;
}

void Qp::forget(const Peer& peer) {
  const Guard guard(lock_);
  sends_.forget(peer);
}

void Qp::flush_after_post() {
  const base::CancellationDeferred deferred;
  const std::lock_guard lock(node().mutex());
  const Guard guard(lock_);
  flush_if_failed();
}

inline int Qp::post(ibv_send_wr* request, ibv_send_wr** bad_request) {
  int error = 0;
  bool must_flush = false;
  bool must_watch = false;
  {
    const Guard guard(lock_);
    for (; request != nullptr; request = request->next) {
      error = sends_.post(*request, state());
      if (error != 0) [[unlikely]] {
        *bad_request = request;
        break;
      }
    }
    if (sends_.has_waiting()) [[unlikely]] {
      must_flush = sends_.has_failed() || state() >= IBV_QPS_SQE;
      must_watch = !must_flush && state() == IBV_QPS_RTS && !std::exchange(watched_, true);
    }
  }
  if (must_flush) [[unlikely]]
    flush_after_post();
  if (must_watch) [[unlikely]]
    node().watch(*this);
  node().keys().serve_peers();
  return error;
}

inline int Qp::post(ibv_recv_wr* request, ibv_recv_wr** bad_request) {
  if (srq_ || state() == IBV_QPS_RESET) [[unlikely]] {
    *bad_request = request;
    return EINVAL;
  }
  sends_.forecast().prepare_early();
  const int error = receives_.post(request, bad_request);
  if (state() == IBV_QPS_ERR) [[unlikely]]
    flush_after_post();
  return error;
}

void Qp::attach(const ibv_gid& group, uint16_t lid) {
  require(qp_base.qp_type == IBV_QPT_UD && is_multicast(group));
  require(model().roce || (lid >= kFirstMulticastLid && lid != 0xFFFF));
  const std::string topic = membership_topic(group, number_);
  const std::lock_guard lock(node().mutex());
  require(groups_.size() < kMaxAttachments, ENOMEM);
  groups_.try_emplace(topic, *this, topic);
}

void Qp::detach(const ibv_gid& group) {
  const std::string topic = membership_topic(group, number_);
  const std::lock_guard lock(node().mutex());
  require(groups_.erase(topic) != 0);
}

namespace {

Qp& usable(ibv_qp* qp) {
  Context::usable(qp->context);
  return Qp::of(qp);
}

}  // namespace

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) {
  return as_verb([&] {
    ibv_qp_init_attr granted = *attr;
    ibv_qp* const qp = &(new Qp(Pd::of(pd), granted))->verbs();
    attr->cap = granted.cap;
    return qp;
  });
}

int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
  return as_verb([&] { usable(qp).modify(*attr, mask); });
}

int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*mask*/, ibv_qp_init_attr* init_attr) {
  return as_verb([&] { usable(qp).query(*attr, *init_attr); });
}

// Programs ask this to learn whether they may poll the end of a message; see ordered_copy.h.
int query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode opcode, uint32_t flags) {
  return flags == 0 && opcode <= IBV_WR_RDMA_READ ? 1 : 0;
}

int destroy_qp(ibv_qp* qp) { return Qp::of(qp).destroy(); }

int attach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
  return as_verb([&] { usable(qp).attach(*gid, lid); });
}

int detach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t /*lid*/) {
  return as_verb([&] { usable(qp).detach(*gid); });
}

int operations::post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** bad_request) {
  return Qp::of(qp).post(request, bad_request);
}

int operations::post_recv(ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** bad_request) {
  return Qp::of(qp).post(request, bad_request);
}

}  // namespace softhca
