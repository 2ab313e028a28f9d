#include "softhca/traffic.h"

#include <dirent.h>
#include <poll.h>
#include <sched.h>

#include <chrono>
#include <cstdio>
#include <span>
#include <thread>

#include "base/barrier.h"
#include "softhca/proc_file.h"

namespace softhca {
namespace {

using std::chrono::steady_clock;
using namespace std::chrono_literals;

// A peer that is only traced, or runs a short signal handler, is not taken for stopped.
constexpr auto kGrace = 20ms;
constexpr unsigned kSpins = 200;

bool task_is_running(int tasks, const char* name) {
  std::array<char, NAME_MAX + sizeof "/stat"> path;
  snprintf(path.data(), path.size(), "%s/stat", name);
  ProcFile file(path.data(), tasks);
  if (file.fd() < 0) return errno != ENOENT && errno != ESRCH;
  std::string_view line;
  const size_t name_end = file.next(line) ? line.rfind(") ") : std::string_view::npos;
  if (name_end == std::string_view::npos) return false;
  const std::string_view state = line.substr(name_end + 2, 1);
  return state == "R" || state == "D";
}

// Most operations end within microseconds; after that, let their thread have the processor.
void back_off(unsigned round) {
  if (round < kSpins) {
    base::spin_pause();
  } else if (round < kSpins + 20) {
    sched_yield();
  } else {
    std::this_thread::sleep_for(100us);
  }
}

Range touched_by(const Activity& activity) { return {activity.begin, activity.end}; }

// Returns whether the operation was left behind unfinished. A verdict counts only once the visitor
// has been seen stopped after it: only then is it sure not to be inside a kernel copy.
bool outlast(const Visitor& visitor, Activity& activity, uint64_t operation, Range lost) {
  const bool known_straggler = (activity.verdict & ~Activity::kCut) == operation;
  const auto patient_until = steady_clock::now() + (known_straggler ? 0ms : kGrace);
  uint64_t given = 0;
  for (unsigned round = 0; activity.current == operation; back_off(round++)) {
    if (round >= kSpins && visitor.has_hung_up()) return false;
    if (steady_clock::now() < patient_until || visitor.is_running()) continue;
    const bool cut =
        touched_by(activity).overlaps(lost) || activity.verdict == (operation | Activity::kCut);
    const uint64_t due = cut ? operation | Activity::kCut : operation;
    if (due == given) return activity.current == operation;
    activity.verdict = given = due;
    if (cut) __atomic_store_n(&activity.window.iov_len, 0, __ATOMIC_SEQ_CST);
  }
  return false;
}

template <typename Visit>
void for_each_activity(ArenaView& arena, uint32_t sender, Visit visit) {
  const bool all = sender == kAnybody;
  const uint32_t end = all ? arena.header().qps.size.load() : index_of(sender) + 1;
  for (uint32_t index = all ? 0 : index_of(sender); index < end; ++index) {
    SharedQp* const qp = arena.find_qp(index);
    const uint64_t operation = qp != nullptr ? qp->activity.current.load() : 0;
    if (operation != 0) visit(qp->activity, operation);
  }
}

}  // namespace

void Visitor::accept_hello(Received& hello) {
  require(!greeted() && hello.message.number < kSlots && hello.files[1], EPROTO);
  slot_ = hello.message.number;
  tasks_ = std::move(hello.files[1]);
  arena_.emplace(std::move(hello.files[0]));
}

bool Visitor::is_running() const {
  // The descriptor's position is shared with no one: the visitor opened it for this link.
  lseek(tasks_.get(), 0, SEEK_SET);
  alignas(dirent64) std::array<char, 4096> buffer;
  for (ssize_t size = 0; (size = getdents64(tasks_.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* const task = reinterpret_cast<const dirent64*>(&buffer[at]);
      if (task->d_name[0] != '.' && task_is_running(tasks_.get(), task->d_name)) return true;
      at += task->d_reclen;
    }
  }
  return false;
}

bool Visitor::has_hung_up() const {
  pollfd link{.fd = socket(), .events = 0, .revents = 0};
  return poll(&link, 1, 0) > 0;
}

void Visitor::close_files() {
  Link::close_files();
  tasks_.reset();
}

void Traffic::add(Visitor& visitor) {
  const std::lock_guard lock(mutex_);
  visitors_[visitor.slot()] = &visitor;
}

void Traffic::remove(const Visitor& visitor) {
  const std::lock_guard lock(mutex_);
  if (visitors_[visitor.slot()] == &visitor) visitors_[visitor.slot()] = nullptr;
}

void Traffic::tell_visitors(Message message) {
  const std::lock_guard lock(mutex_);
  for (const Visitor* const visitor : visitors_) {
    if (visitor != nullptr) visitor->send(message);
  }
}

Traffic::Stragglers Traffic::await_visitors(const Scope& scope) {
  const std::lock_guard lock(mutex_);
  std::span<Visitor* const> concerned = visitors_;
  if (scope.sender != kAnybody) concerned = concerned.subspan(slot_of(scope.sender), 1);

  Stragglers stragglers;
  bool fenced = scope.fenced;
  for (Visitor* const visitor : concerned) {
    if (visitor == nullptr) continue;
    if (!std::exchange(fenced, true)) base::membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED);
    for_each_activity(visitor->arena(), scope.sender, [&](Activity& activity, uint64_t operation) {
      const uint32_t target = operation % Activity::kSerialStep;
      if (slot_of(target) != slot_ || (scope.target != kAnybody && scope.target != target)) return;
      if (!outlast(*visitor, activity, operation, scope.lost)) return;
      stragglers = {true, stragglers.touching.hull(touched_by(activity))};
    });
  }
  return stragglers;
}

void Traffic::await_own(uint32_t sender) {
  base::membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
  for_each_activity(arena_, sender, [](const Activity& activity, uint64_t operation) {
    for (unsigned round = 0; activity.current == operation; ++round) back_off(round);
  });
}

}  // namespace softhca
