// Queue pairs: their state, and what a change of it does to their queues and their senders.
#pragma once

#include <map>
#include <optional>

#include "base/biased_lock.h"
#include "softhca/cq.h"
#include "softhca/receive_queue.h"
#include "softhca/send_queue.h"
#include "softhca/srq.h"

namespace softhca {

class Qp : public ibv_qp_ex, public Resource {
 public:
  static Qp& of(ibv_qp* qp) { return *static_cast<Qp*>(reinterpret_cast<ibv_qp_ex*>(qp)); }

  // Writes the granted sizes to `init.cap`.
  Qp(Pd& pd, ibv_qp_init_attr& init);
  ~Qp() override;

  ibv_qp& verbs() { return qp_base; }
  uint32_t number() const { return number_; }
  const ibv_qp_cap& capacities() const { return init_.cap; }
  SendQueue& sends() { return sends_; }
  ReceiveQueue& receives() const { return receives_; }

  void modify(const ibv_qp_attr& attr, int mask);
  void query(ibv_qp_attr& attr, ibv_qp_init_attr& init);
  void attach(const ibv_gid& group, uint16_t lid);
  void detach(const ibv_gid& group);

  int post(ibv_send_wr* request, ibv_send_wr** bad_request);
  int post(ibv_recv_wr* request, ibv_recv_wr** bad_request);

  // These need the node's lock.
  bool retry();          // Returns whether any waiting send has left.
  bool stop_watching();  // False while there is reason to retry.
  void absorb_flags();   // Acts on what senders have noted in the shared QP.
  void forget(const Peer& peer);

 private:
  // Holds the QP against destruction, as a NIC does.
  struct Membership {
    Membership(Qp& qp, const std::string& topic) : use(qp), notice(topic) {}
    Use<Qp> use;
    directory::Notice notice;
  };

  ibv_qp_state state() const { return state_.load(std::memory_order_relaxed); }
  void set_state(ibv_qp_state state);
  void raise(ibv_event_type type);
  void flush_after_post();
  // These need the node's lock and the QP's.
  void apply(const ibv_qp_attr& attr, int mask, std::shared_ptr<Peer> peer);
  void open_gate();
  void close_gate();
  void report_drain();
  void flush_if_failed();
  void enter_error();
  void flush_receives();
  void reset();

  const Use<Pd> pd_;
  const Use<Cq> send_cq_;
  const Use<Cq> receive_cq_;
  std::optional<Use<Srq>> srq_;
  std::optional<ReceiveQueue> own_receives_;
  ReceiveQueue& receives_;
  ibv_qp_attr attributes_ = {};
  SendQueue sends_;
  ibv_qp_init_attr init_;
  uint32_t number_ = 0;
  SharedQp* shared_ = nullptr;

  base::BiasedLock lock_;
  std::atomic<ibv_qp_state> state_ = IBV_QPS_RESET;
  bool watched_ = false;
  bool owes_drain_event_ = false;
  bool may_have_senders_ = false;
  bool has_stragglers_ = false;
  bool contact_reported_ = false;
  std::map<std::string, Membership> groups_;
};

}  // namespace softhca
