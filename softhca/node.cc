#include "softhca/node.h"

#include "base/barrier.h"
#include "softhca/context.h"
#include "softhca/cq.h"
#include "softhca/parking.h"
#include "softhca/qp.h"
#include "softhca/softhca.h"
#include "softhca/srq.h"

namespace softhca {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::nanoseconds kShortestRetry = 50us;
constexpr std::chrono::nanoseconds kLongestRetry = 4ms;

// Never destroyed: at exit the node's thread may still be running.
constinit std::mutex membership;
constinit Node* current = nullptr;

}  // namespace

Node& Node::join(Context& context) {
  static const int fork_error =
      pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  require(fork_error == 0, fork_error);

  const std::lock_guard lock(membership);
  std::unique_ptr<Node> fresh(current == nullptr ? new Node : nullptr);
  (fresh != nullptr ? fresh.get() : current)->contexts_.insert(&context);
  if (fresh != nullptr) current = fresh.release();
  return *current;
}

void Node::leave(Context& context) {
  const std::lock_guard lock(membership);
  current->contexts_.erase(&context);
  if (current->contexts_.empty()) delete std::exchange(current, nullptr);
}

Node::Node() {
  const bool has_barriers = base::membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
                            base::membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
  checked(has_barriers ? 0 : -1, "work without the membarrier system call");

  thread_ = base::start_thread("softhca", [this] {
    pthread_mutex_lock(&arena_.header().life);
    started_.count_down();
    serve();
    pthread_mutex_unlock(&arena_.header().life);
  });
  started_.wait();
}

Node::~Node() {
  stopping_ = true;
  fabric_.wake();
  thread_.join();
}

void Node::before_fork() {
  membership.lock();
  if (current == nullptr) return;
  current->fabric_.mutex().lock();
  current->keys_.before_fork();
}

void Node::after_fork_in_parent() {
  if (current != nullptr) {
    current->keys_.after_fork_in_parent();
    current->fabric_.mutex().unlock();
  }
  membership.unlock();
}

// The child has neither the node's thread nor its mappings. It keeps nothing that would make the
// parent look alive, and may open the device for itself.
void Node::after_fork_in_child() {
  if (Node* const inherited = std::exchange(current, nullptr)) {
    const base::CancellationDeferred deferred;
    for (Context* const context : inherited->contexts_) context->disown();
    inherited->keys_.after_fork_in_child();
    inherited->fabric_.close_files();
    inherited->arena_.close_file();
  }
  forget_parked_threads();
  membership.unlock();
}

void Node::serve() {
  for (std::chrono::nanoseconds pause{}; !stopping_; pause = retry_all()) {
    pollfd events{.fd = fabric_.event_file(), .events = POLLIN, .revents = 0};
    const timespec timeout{.tv_sec = 0, .tv_nsec = pause.count()};
    if (idle_poll(&events, 1, pause == 0ns ? nullptr : &timeout) > 0) fabric_.dispatch(*this);
  }
}

uint32_t Node::add_qp(Qp& qp) {
  // Room now, so that watching a QP cannot fail later.
  stalled_.reserve(std::bit_ceil(arena_.header().qps.size + 1));
  const uint32_t index = shared_qps_.acquire();
  qps_[index] = &qp;
  return fabric_.slot() << kQpIndexBits | index;
}

void Node::remove_qp(Qp& qp, bool reuse_number) {
  std::erase(stalled_, &qp);
  qps_[index_of(qp.number())] = nullptr;
  if (reuse_number) shared_qps_.release(index_of(qp.number()));
}

template <typename Visit>
void Node::for_each_qp(Visit visit) {
  for (uint32_t index = 0; index < arena_.header().qps.size; ++index) {
    if (Qp* const qp = find_qp(index)) visit(*qp);
  }
}

void Node::watch(Qp& qp) {
  const std::lock_guard lock(mutex_);
  stalled_.push_back(&qp);
  any_stalled_ = true;
  if (std::exchange(retry_interval_, kShortestRetry) != kShortestRetry) fabric_.wake();
}

std::chrono::nanoseconds Node::retry_all() {
  const std::lock_guard lock(mutex_);
  bool progress = false;
  std::erase_if(stalled_, [&](Qp* qp) {
    progress |= qp->retry();
    return qp->stop_watching();
  });
  any_stalled_ = !stalled_.empty();
  if (stalled_.empty()) return retry_interval_ = 0ns;
  if (progress) return retry_interval_ = kShortestRetry;
  return std::exchange(retry_interval_, std::min(2 * retry_interval_, kLongestRetry));
}

void Node::retry_one() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock.owns_lock() && !stalled_.empty()) stalled_[next_to_retry_++ % stalled_.size()]->retry();
}

// A doorbell can be lost in a full socket, so it says only that some flag may be set.
void Node::on_doorbell(const Visitor& visitor, uint32_t wanted_channel) {
  const std::lock_guard lock(mutex_);
  for_each_qp([](Qp& qp) { qp.absorb_flags(); });
  for (Srq* const srq : srqs_) srq->report_limit();
  for (Cq* const cq : cqs_) {
    cq->relay_events();
    if (wanted_channel != 0 && cq->ring().channel() == wanted_channel) {
      visitor.send({.kind = Message::kChannel, .number = std::exchange(wanted_channel, 0)},
                   {cq->channel->fd});
    }
  }
}

// It may have died between any two steps of telling us something.
void Node::on_visitor_gone() {
  const std::lock_guard lock(mutex_);
  for_each_qp([](Qp& qp) { qp.absorb_flags(); });
  for (Srq* const srq : srqs_) srq->report_limit();
  for (Cq* const cq : cqs_) cq->recover_events();
}

void Node::on_peer_gone(const Peer& peer) {
  const std::lock_guard lock(mutex_);
  for_each_qp([&](Qp& qp) { qp.forget(peer); });
}

}  // namespace softhca
