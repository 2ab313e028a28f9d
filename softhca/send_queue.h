// A QP's send queue. A request is delivered while it is posted if it can be. Otherwise it waits
// here with its own copy of what it needs, and so does all that follows it.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "softhca/cq.h"
#include "softhca/delivery.h"

namespace softhca {

// The QP's lock guards all but forecast() and retire().
class SendQueue {
 public:
  // `attributes` are the QP's own, and are read as they are at each attempt.
  SendQueue(Pd& pd, Cq& cq, ibv_qp_init_attr& init, const ibv_qp_attr& attributes);

  void identify(uint32_t qpn, SharedQp& shared);
  void connect(std::shared_ptr<Peer> peer);
  void start() { poster_.credentials.psn = attributes_.sq_psn; }
  void forget(const Peer& peer);

  // Outside the ready-to-send state a request only joins the queue. Returns an errno.
  int post(const ibv_send_wr& request, ibv_qp_state state);
  // Tries the waiting requests. Returns whether any has left.
  bool drain();
  bool has_waiting() const { return !waiting_.empty(); }
  // Requests posted while the queue is paused stay in it. Those from before count as started.
  void pause(bool paused) { paused_at_ = paused ? std::optional(posted_) : std::nullopt; }
  bool has_started() const { return has_waiting() && paused_at_ != finished_; }
  // The oldest waiting request has failed for good, and the queue must be flushed.
  bool has_failed() const { return failure_ != IBV_WC_SUCCESS; }

  Forecast& forecast() { return forecast_; }

  // Frees the slots up to a completed request, as polling does on a NIC, and gives its id.
  uint64_t retire(uint32_t index) {
    const Record& record = records_[index];
    const uint32_t end = __atomic_load_n(&record.end, __ATOMIC_ACQUIRE);
    const uint64_t wr_id = record.wr_id;
    retired_.store(end, std::memory_order_release);
    return wr_id;
  }

  // Ends every waiting request with an error completion, or with none and the connection too.
  void flush();
  void reset();

 private:
  using Clock = std::chrono::steady_clock;

  struct Record {
    uint64_t wr_id;
    uint32_t end;  // The position after the request.
  };
  struct Waiting {
    ibv_send_wr request;
    std::vector<ibv_sge> buffers;
    std::vector<char> inline_data;
    Heading heading = {};
    std::vector<uint32_t> recipients;  // Of a datagram: those that have not had it yet.
    Outcome outcome = Outcome::kBusy;  // Final if the request was carried out when it was posted.
  };

  bool is_reliable() const { return poster_.credentials.type == IBV_QPT_RC; }
  bool is_datagram() const { return poster_.credentials.type == IBV_QPT_UD; }
  int check(const ibv_send_wr& request, ibv_qp_state state) const;
  Outcome refusal_of(const ibv_send_wr& request) const;
  [[gnu::noinline]] Outcome first_attempt(const ibv_send_wr& request, bool may_leave);
  Outcome attempt(Route& route, const ibv_send_wr& request, const Heading* heading);
  Outcome prepare_again(Route& route, Outcome outcome);
  Outcome send_datagram(uint32_t qpn, ibv_send_wr request, const Heading& heading);
  Outcome attempt(Waiting& waiting);
  [[gnu::noinline]] int enqueue(const ibv_send_wr& request, Outcome outcome, ibv_qp_state state);
  Outcome after_delay(Outcome reason);
  Clock::duration patience_with(Outcome reason) const;
  void finish(const ibv_send_wr& request);
  void discard_waiting();

  Pd& pd_;
  Cq& cq_;
  const ibv_qp_attr& attributes_;
  const ibv_qp_cap limits_;
  const uint32_t mask_;
  const uint32_t opcodes_;       // One bit for each that the QP takes.
  const unsigned always_flags_;  // IBV_SEND_SIGNALED, if the QP signals all.
  const std::unique_ptr<Record[]> records_;

  Poster poster_;
  Route route_;
  Forecast forecast_;
  std::unordered_map<uint32_t, Route> datagram_routes_;

  uint32_t posted_ = 0;
  uint32_t finished_ = 0;
  std::atomic<uint32_t> retired_ = 0;
  std::deque<Waiting> waiting_;
  std::optional<uint32_t> paused_at_;
  ibv_wc_status failure_ = IBV_WC_SUCCESS;
  Outcome delay_reason_ = Outcome::kDone;
  Clock::time_point delayed_since_;
};

}  // namespace softhca
