#include "verbs_backend/doorbell.h"

#include <sys/eventfd.h>

#include <cerrno>

#include "base/thread.h"
#include "verbs_backend/failure.h"

namespace verbs_backend {
namespace {

// Also counts down when the sleeper is cancelled.
class Counted {
 public:
  explicit Counted(std::atomic<int>& count) : count_(count) { ++count_; }
  ~Counted() { --count_; }

 private:
  std::atomic<int>& count_;
};

}  // namespace

Doorbell::Doorbell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_) throw Failure(errno, "eventfd");
}

void Doorbell::ring() {
  rung_ = true;
  if (sleepers_ == 0) return;
  const base::CancellationDeferred deferred;
  eventfd_write(event_.get(), 1);
}

Doorbell::Woken Doorbell::wait(PollFunction poll, int fd, Timeout timeout) {
  const Counted asleep(sleepers_);
  if (rung_) return Woken::kByBell;

  const auto nanoseconds = timeout.value_or(Timeout::value_type::zero()).count();
  const timespec limit{nanoseconds / std::nano::den, nanoseconds % std::nano::den};
  pollfd fds[] = {{event_.get(), POLLIN, 0}, {fd, POLLIN, 0}};
  const int ready = poll(fds, std::size(fds), timeout ? &limit : nullptr);
  if (ready <= 0) return ready == 0 ? Woken::kByTimeout : Woken::kBySignal;

  if (eventfd_t rings = 0; fds[0].revents != 0) eventfd_read(event_.get(), &rings);
  return fds[1].revents != 0 ? Woken::kByDescriptor : Woken::kByBell;
}

void ServiceThread::start() {
  if (is_started()) return;
  const std::lock_guard lock(start_mutex_);
  if (is_started()) return;
  doorbell_.emplace();
  thread_ = base::start_thread(name_, [this] { run(); });
  id_ = thread_.get_id();
  started_.store(true, std::memory_order_release);
}

void ServiceThread::stop() {
  if (!is_started() || stopping_.exchange(true)) return;
  wake();
  thread_.join();
}

void ServiceThread::run() {
  // Lets `start` finish, so that the step finds the thread started.
  { const std::lock_guard lock(start_mutex_); }
  for (doorbell_->reset(); !stopping_; doorbell_->reset()) step_();
}

}  // namespace verbs_backend
