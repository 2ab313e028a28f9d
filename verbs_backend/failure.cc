#include "verbs_backend/failure.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <cstdlib>

#include "base/log.h"

namespace verbs_backend {
namespace {

const char* cure(int error) {
  switch (error) {
    case ENOMEM:
    case EAGAIN:
      return "The device or the process has run out of room; free what is not in use, and check "
             "`ulimit -l`";
    case EMFILE:
      return "Raise `ulimit -n`";
    case EOPNOTSUPP:
    case ENOSYS:
      return "This device lacks the feature; `vstat` shows what it has";
    case ETIMEDOUT:
    case EHOSTUNREACH:
    case ENETUNREACH:
      return "The peer's address does not answer; check that it can be pinged over the same link";
    default:
      return "VAPI_LOG=trace shows the arguments, and dmesg may say more";
  }
}

}  // namespace

void Failure::explain(const char* caller) const {
  if (action_ == nullptr) return;
  rlimit locked{};
  const bool may_be_locked_memory = (error_ == ENOMEM || error_ == EPERM) &&
                                    getrlimit(RLIMIT_MEMLOCK, &locked) == 0 &&
                                    locked.rlim_cur != RLIM_INFINITY;
  errno = error_;
  if (may_be_locked_memory) {
    base::log_error(
        "%s: %s failed: %m. A NIC's regions and queues count against the locked-memory limit, now "
        "%lu KiB; raise it with `ulimit -l unlimited` or in /etc/security/limits.conf",
        caller, action_, locked.rlim_cur / 1024);
  } else {
    base::log_error("%s: %s failed: %m. %s", caller, action_, cure(error_));
  }
}

int error_of(int result) { return result == -1 && errno != 0 ? errno : std::abs(result); }

void make_nonblocking(int fd) { check(fcntl(fd, F_SETFL, O_NONBLOCK), "fcntl"); }

}  // namespace verbs_backend
