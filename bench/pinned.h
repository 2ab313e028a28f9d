// Keeps two spinning ends off each other's processor.
#pragma once

#include <sched.h>

namespace bench {

// For a scope, ties the calling thread to the first (0) or second (1) processor that it may use.
class Pinned {
 public:
  explicit Pinned(int rank) {
    sched_getaffinity(0, sizeof allowed_, &allowed_);
    cpu_set_t one = allowed_;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &one) && rank-- != 0) CPU_CLR(cpu, &one);
    }
    sched_setaffinity(0, sizeof one, &one);
  }
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  ~Pinned() { sched_setaffinity(0, sizeof allowed_, &allowed_); }

 private:
  cpu_set_t allowed_;
};

}  // namespace bench
