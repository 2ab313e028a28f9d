// Memory barriers forced on other threads, so that their hot paths need none of their own.
#pragma once

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace base {

inline bool membarrier(membarrier_cmd command) {
  return syscall(SYS_membarrier, command, 0, 0) == 0;
}

// Tells the processor that this is a loop that waits for another one.
inline void spin_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

}  // namespace base
