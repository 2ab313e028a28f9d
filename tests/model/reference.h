// What VAPI promises for RC connections, as a model that carries out each request at once.
//
// The device may lag behind it but never gets ahead, so the model knows which completions may come,
// in which order and with which fields, and which ones must come in the end.
#pragma once

#include <vapi.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <vector>

namespace tests::model {

// The bytes of request `from` land in the memory of request `to`.
struct Transfer {
  VAPI_wr_id_t from;
  VAPI_wr_id_t to;
  u_int32_t length;
};

struct Request {
  VAPI_wr_id_t id = 0;                     // Also its immediate data.
  VAPI_wr_opcode_t opcode = VAPI_RECEIVE;  // A receive takes that of the send that it meets.
  bool signalled = true;
  u_int32_t length = 0;
  VAPI_wc_status_t failure = VAPI_WR_FLUSH_ERR;  // Its status if it is never carried out.
  VAPI_wr_id_t sender = 0;
};

enum class Room { kYes, kNo, kEither };

class Queue {
 public:
  Queue(u_int32_t depth, bool sends) : depth_(depth), sends_(sends) {}

  u_int32_t depth() const { return depth_; }
  bool failed() const { return failed_; }
  // The original holds an unsignalled request's slot until a later poll; the shim may free it
  // sooner.
  Room room_for(std::size_t count) const;
  // Completions that must come.
  std::size_t due() const { return (failed_ ? requests_.size() : done_) - silent_; }
  // A flush may or may not report the unsignalled requests that were already carried out.
  bool is_uncertain() const { return failed_ && silent_ > 0; }

  void post(const Request& request) { requests_.push_back(request); }
  Request* next_to_do() { return done_ < requests_.size() ? &requests_[done_] : nullptr; }
  void mark_done() { silent_ += !requests_[done_++].signalled; }
  void fail() { failed_ = true; }

  // Throws unless this completion may come now. Returns the transfers that it vouches for.
  std::vector<Transfer> accept(const VAPI_wc_desc_t& completion);
  // For a queue fed by an SRQ, where only the completion says which receive was taken.
  void name_oldest(VAPI_wr_id_t id);

 private:
  void check_success(const Request& request, const VAPI_wc_desc_t& completion) const;
  std::optional<Transfer> transfer_of(const Request& request) const;
  Request pop();

  u_int32_t depth_;
  bool sends_;
  std::deque<Request> requests_;  // Those since the last completion that was polled.
  std::size_t done_ = 0;          // The first so many have been carried out,
  std::size_t silent_ = 0;        // and so many of those are unsignalled.
  bool failed_ = false;
  bool flushing_ = false;
};

struct SharedQueue {
  u_int32_t depth = 0;
  u_int32_t outstanding = 0;
  u_int32_t unclaimed = 0;
  std::set<VAPI_wr_id_t> unseen;
};

// One QP.
struct End {
  End(const VAPI_qp_cap_t& cap, SharedQueue* shared)
      : sends(cap.max_oust_wr_sq, true), receives(cap.max_oust_wr_rq, false), srq(shared) {}

  // Carries out every send that can be.
  void run(End& peer);
  std::vector<Transfer> accept(const VAPI_wc_desc_t& completion);

  Queue sends;
  Queue receives;
  SharedQueue* srq;
  bool draining = false;
  std::optional<Transfer> last_transfer;  // Once this has landed, the device has caught up.
  VAPI_wr_id_t last_shared_receive = 0;
};

bool takes_a_receive(VAPI_wr_opcode_t opcode);

}  // namespace tests::model
