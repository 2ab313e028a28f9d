// An eventfd that is readable while events wait, and gives them up one read at a time.
#pragma once

#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cstdint>

#include "base/unique_fd.h"
#include "softhca/failure.h"

namespace softhca {

inline base::UniqueFd new_event_counter() {
  return base::UniqueFd(checked(eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE), "create an eventfd"));
}

// Not through write(), which would act on a cancellation in the middle of a post.
inline void add_events(int counter, uint64_t count) {
  if (count != 0) syscall(SYS_write, counter, &count, sizeof count);
}

// Waits unless the program has made the descriptor non-blocking.
inline bool take_event(int counter) {
  eventfd_t one = 0;
  return eventfd_read(counter, &one) == 0;
}

// Removes events that will never be delivered. Never waits.
inline void drop_events(int counter, uint64_t count) {
  eventfd_t one = 0;
  const iovec into{&one, sizeof one};
  while (count-- > 0 && preadv2(counter, &into, 1, -1, RWF_NOWAIT) > 0) {
  }
}

}  // namespace softhca
