#include "verbs_backend/queue_pair.h"

#include <algorithm>
#include <cerrno>
#include <functional>
#include <thread>

#include "base/log.h"

namespace verbs_backend {
namespace {

using Guard = base::BiasedLock::Guard;
using Clock = std::chrono::steady_clock;

// Nothing tells when an unsignalled send is over, so a drain allows this long for it.
constexpr std::chrono::milliseconds kUnsignalledDrainTime{20};

constexpr std::uint32_t kStepsPerStateCheck = 64;

// For what a device does in microseconds. The limit only keeps a dead one from hanging the caller.
template <typename Condition>
void wait_until(Condition condition) {
  const auto deadline = Clock::now() + std::chrono::seconds(5);
  while (!condition() && Clock::now() < deadline) std::this_thread::yield();
}

// What Linux takes on the way from SQD to RTS. The rest it takes only from SQD to SQD.
constexpr int kResumeMask = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY | IBV_QP_ALT_PATH |
                            IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE;
constexpr int kRetryMask = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;

}  // namespace

// Takes the two CQs' locks in the order of their addresses.
class QueuePair::BothLocks {
 public:
  explicit BothLocks(const QueuePair& qp)
      : BothLocks(std::minmax({&qp.send_cq_.lock(), &qp.receive_cq_.lock()}, std::less())) {}

 private:
  explicit BothLocks(std::pair<base::BiasedLock*, base::BiasedLock*> locks) : first_(*locks.first) {
    if (locks.second != locks.first) second_.emplace(*locks.second);
  }

  Guard first_;
  std::optional<Guard> second_;
};

QueuePair::QueuePair(Device& device, const Options& options)
    : device_(device),
      send_cq_(*options.send_cq),
      receive_cq_(*options.receive_cq),
      shared_receives_(options.shared_receives),
      created_(device, options),
      number_(verbs()->qp_num),
      sends_(*this, send_cq_, created_.send_shape, options.managed_sends),
      receives_(*this, receive_cq_, created_.receive_shape) {
  if (shared_receives_ != nullptr) shared_receives_->attach(receive_cq_, *verbs());
}

QueuePair::~QueuePair() {
  {
    const BothLocks locks(*this);
    sends_.close();
    receives_.close();
    drain_.reset();
    return_shared_receives();
    failed_ = true;  // So that no error completion asks about the queue pair.
  }
  created_.qp.reset();
  {
    const BothLocks locks(*this);
    forget_requests();
  }
  release_retained();
  if (shared_receives_ != nullptr) shared_receives_->detach(receive_cq_, number_);
  device_.helper().cancel(*this);
}

// Most providers drop a queue pair's unpolled completions when it is reset or destroyed, and the
// shared queue would never get those records back.
void QueuePair::return_shared_receives() {
  if (shared_receives_ == nullptr || requested_state_ == IBV_QPS_RESET) return;
  set_device_state(IBV_QPS_ERR);
  receive_cq_.collect();
}

// Soft-RoCE leaves the completions in place, so they are collected while their records exist.
void QueuePair::forget_requests() {
  send_cq_.purge(number_);
  receive_cq_.purge(number_);
  sends_.forget_submitted();
  receives_.forget_submitted();
}

int QueuePair::set_device_state(ibv_qp_state state) {
  ibv_qp_attr attr{};
  attr.qp_state = state;
  return device_.api().modify_qp(verbs(), &attr, IBV_QP_STATE);
}

int QueuePair::query_device(ibv_qp_attr& attr) const {
  ibv_qp_init_attr unused{};
  return device_.api().query_qp(verbs(), &attr, IBV_QP_STATE | IBV_QP_PATH_MIG_STATE, &unused);
}

QueuePair::Status QueuePair::status() {
  if (requested_state_ == IBV_QPS_RESET) return {IBV_QPS_RESET, false, IBV_MIG_MIGRATED};
  ibv_qp_attr attr{};
  check(query_device(attr), "ibv_query_qp");
  if (attr.qp_state == IBV_QPS_ERR) {
    const Guard guard(receive_cq_.lock());
    notice_error();
  }
  if (attr.qp_state != IBV_QPS_RTS || requested_state_ != IBV_QPS_SQD) {
    return {attr.qp_state, false, attr.path_mig_state};
  }
  const Guard guard(send_cq_.lock());
  return {IBV_QPS_SQD, watch_drain() != Progress::kFinished, attr.path_mig_state};
}

void QueuePair::modify(ibv_qp_attr attr, int mask) {
  switch (attr.qp_state) {
    case IBV_QPS_RESET:
      reset();
      release_retained();
      break;
    case IBV_QPS_ERR:
      fail();
      break;
    case IBV_QPS_SQD:
      drain((mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) != 0 && attr.en_sqd_async_notify != 0);
      break;
    case IBV_QPS_RTS:
      if (requested_state_ == IBV_QPS_SQD) {
        resume(attr, mask);
        break;
      }
      if (requested_state_ == IBV_QPS_RTS && status().state == IBV_QPS_SQE) finish_send_flush();
      [[fallthrough]];
    default:
      apply(attr, mask);
  }

  if (requested_state_ == IBV_QPS_RTR && attr.qp_state == IBV_QPS_RTS) note_data_order();
  requested_state_ = attr.qp_state;
  if (attr.qp_state == IBV_QPS_RESET) return;
  const BothLocks locks(*this);
  if (shared_receives_ == nullptr) receives_.open();
  if (attr.qp_state >= IBV_QPS_RTS) sends_.open();
}

void QueuePair::apply(ibv_qp_attr attr, int mask) {
  attr.port_num = attr.alt_port_num = device_.port().number();
  if ((mask & IBV_QP_AV) != 0) device_.complete_address(attr.ah_attr);
  if ((mask & IBV_QP_ALT_PATH) != 0) device_.complete_address(attr.alt_ah_attr);
  if ((mask & IBV_QP_PATH_MTU) != 0) attr.path_mtu = device_.port().path_mtu(attr.path_mtu);

  int result = device_.api().modify_qp(verbs(), &attr, mask);
  if ((mask & IBV_QP_QKEY) != 0 && (attr.qkey & kControlledQkey) != 0 && result != 0 &&
      error_of(result) == EPERM) {
    base::log_info("a Q_Key with its top bit set needs CAP_NET_RAW, so that bit is left out");
    attr.qkey &= ~kControlledQkey;
    result = device_.api().modify_qp(verbs(), &attr, mask);
  }
  check(result, "ibv_modify_qp");
  if ((mask & IBV_QP_QKEY) != 0) qkey_ = attr.qkey;
}

// Asking costs a NIC a firmware command, and nothing can be done about the answer but tell it.
void QueuePair::note_data_order() const {
  if (base::log_level() < base::LogLevel::kInfo || verbs()->qp_type == IBV_QPT_UD) return;
  if (device_.api().query_qp_data_in_order(verbs(), IBV_WR_RDMA_WRITE, 0) == 1) return;
  base::log_info(
      "the device does not promise to write a message's bytes in order, on which a program that "
      "polls the last byte relies");
}

void QueuePair::reset() {
  if (requested_state_ == IBV_QPS_RESET) return;
  const BothLocks locks(*this);
  return_shared_receives();
  check(set_device_state(IBV_QPS_RESET), "ibv_modify_qp");
  sends_.close();
  receives_.close();
  forget_requests();
  failed_ = false;
  drain_.reset();
  sends_.hold(false);
}

void QueuePair::fail() {
  if (requested_state_ == IBV_QPS_RESET) {
    ibv_qp_attr init{};
    init.qp_state = IBV_QPS_INIT;
    apply(init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                    (verbs()->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
    requested_state_ = IBV_QPS_INIT;
  }
  const BothLocks locks(*this);
  check(set_device_state(IBV_QPS_ERR), "ibv_modify_qp");
  mark_failed();
  drain_.reset();
  sends_.submit_waiting();
}

// The device stays in RTS: mlx5 has no SQD, and Soft-RoCE's strands a send that is being retried.
void QueuePair::drain(bool notify) {
  device_.helper().start();
  const Guard guard(send_cq_.lock());
  sends_.hold(true);
  drain_ = {notify, Clock::now()};
  device_.helper().schedule(*this);
}

Progress QueuePair::watch_drain() {
  if (!drain_) return Progress::kFinished;
  sends_.reap();
  if (sends_.awaits_signalled_request() ||
      (sends_.has_submitted() && Clock::now() < drain_->start + kUnsignalledDrainTime)) {
    return Progress::kStalled;
  }
  if (drain_->notify && !failed_) {
    device_.async_events().raise(
        {IBV_EVENT_SQ_DRAINED, reinterpret_cast<std::uintptr_t>(verbs()->qp_context)});
  }
  drain_.reset();
  return Progress::kFinished;
}

void QueuePair::resume(ibv_qp_attr attr, int mask) {
  if ((mask & ~kResumeMask) != 0) change_path(attr, mask & ~kResumeMask);
  apply(attr, mask & kResumeMask);
  const Guard guard(send_cq_.lock());
  drain_.reset();
  sends_.hold(false);
}

// This needs a moment in the device's own SQD.
void QueuePair::change_path(ibv_qp_attr attr, int mask) {
  if (set_device_state(IBV_QPS_SQD) != 0) {
    if ((mask & ~kRetryMask) != 0) throw Failure(EOPNOTSUPP, "changing a queue pair's path");
    base::log_info("the device cannot change a connected queue pair's retries, so they stay");
    return;
  }
  wait_until([&] {
    ibv_qp_attr now{};
    return query_device(now) != 0 || now.sq_draining == 0;
  });
  attr.qp_state = IBV_QPS_SQD;
  try {
    apply(attr, IBV_QP_STATE | mask);
  } catch (const Failure&) {
    set_device_state(IBV_QPS_RTS);
    throw;
  }
}

// Sends that waited when the queue failed must be flushed before it works again.
void QueuePair::finish_send_flush() {
  wait_until([&] {
    const Guard guard(send_cq_.lock());
    return sends_.catch_up() == Progress::kFinished;
  });
}

void QueuePair::mark_failed() {
  failed_ = true;
  receives_.leave_fast_path();
}

void QueuePair::notice_error() {
  if (failed_) return;
  ibv_qp_attr attr{};
  if (query_device(attr) != 0 || attr.qp_state != IBV_QPS_ERR) return;
  mark_failed();
  // A receive may have been posted after the device's own flush.
  if (shared_receives_ == nullptr) flush();
}

void QueuePair::flush() {
  mark_failed();
  set_device_state(IBV_QPS_ERR);
}

// Freeing memory may run the program's allocator hooks, so it is done with no lock held.
void QueuePair::release_retained() {
  const auto take = [&] {
    const Guard guard(send_cq_.lock());
    return sends_.take_retained();
  };
  while (take() != nullptr) {
  }
}

Progress QueuePair::advance() {
  Progress progress = Progress::kFinished;
  {
    const Guard guard(send_cq_.lock());
    // Held sends cause no completion, so nothing else would tell that they are to be flushed.
    if (sends_.holds_requests() && ++steps_held_ % kStepsPerStateCheck == 0) notice_error();
    progress = std::max(sends_.catch_up(), watch_drain());
  }
  release_retained();
  const Guard guard(receive_cq_.lock());
  return std::max(progress, receives_.catch_up());
}

}  // namespace verbs_backend
