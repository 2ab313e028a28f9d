#include "softhca/remap.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>

namespace softhca {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

bool map_over(Range pages, int flags, int file, uint64_t offset) {
  return syscall(SYS_mmap, pages.begin, pages.size(), kReadWrite, flags | MAP_FIXED, file,
                 offset) != -1;
}

bool transfer(long call, Range pages, int file, uint64_t offset) {
  for (uint64_t done = 0; done < pages.size();) {
    const long count = syscall(call, file, pages.begin + done, pages.size() - done, offset + done);
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

void restore_protection(const Mapping& mapping) {
  if (mapping.protection == kReadWrite) return;
  syscall(SYS_mprotect, mapping.range.begin, mapping.range.size(), mapping.protection);
}

Range around(const void* address, uint64_t below, uint64_t above) {
  const auto at = reinterpret_cast<uintptr_t>(address);
  return {at - below, at + above};
}

}  // namespace

bool is_in_use_by_caller(Range pages) {
  constexpr uint64_t kFrames = 16 << 10;
  constexpr uint64_t kThreadDescriptor = 2560;
  return pages.overlaps(around(__builtin_frame_address(0), kFrames, kFrames)) ||
         pages.overlaps(around(&errno, 0, sizeof errno)) ||
         pages.overlaps(around(reinterpret_cast<void*>(pthread_self()), 0, kThreadDescriptor));
}

bool move_to_file(Range pages, int file, uint64_t offset) {
  if (!transfer(SYS_pwrite64, pages, file, offset)) return false;
  if (!map_over(pages, MAP_SHARED, file, offset)) return false;
  syscall(SYS_madvise, pages.begin, pages.size(), MADV_POPULATE_READ);
  return true;
}

// Fresh memory in place merges with its neighbours again, which a copy moved here would not.
bool give_back(const Mapping& mapping, int file) {
  const Range pages = mapping.range;
  if (!map_over(pages, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) return false;
  if (!transfer(SYS_pread64, pages, file, mapping.offset)) {
    map_over(pages, MAP_SHARED, file, mapping.offset);
    restore_protection(mapping);
    return false;
  }
  restore_protection(mapping);
  return true;
}

bool seal(const Mapping& mapping, int file) {
  const Range pages = mapping.range;
  if (!map_over(pages, MAP_PRIVATE, file, mapping.offset)) return false;
  const bool copied = syscall(SYS_madvise, pages.begin, pages.size(), MADV_POPULATE_WRITE) == 0;
  restore_protection(mapping);
  return copied;
}

}  // namespace softhca
