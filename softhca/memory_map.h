// What the kernel says is mapped in this process. Nothing here uses the heap.
#pragma once

#include <sys/types.h>

#include <optional>

#include "base/unique_fd.h"
#include "softhca/proc_file.h"
#include "softhca/range.h"

namespace softhca {

// /proc/self shows no memory once the main thread has called pthread_exit.
inline constexpr char kMapsFile[] = "/proc/thread-self/maps";

struct Mapping {
  Range range;
  int protection;  // PROT_*
  bool shared;
  uint64_t offset;
  dev_t device;
  ino_t inode;
  std::string_view name;
};

// Every mapping, in rising order.
class MappingList {
 public:
  std::optional<Mapping> next();
  // Whether all were read.
  bool complete() const { return file_.ended(); }

 private:
  ProcFile file_{kMapsFile};
};

// Checks page protection without touching a page.
class ProtectionCheck {
 public:
  ProtectionCheck();

  // Whether all of the range is mapped with at least these PROT_* rights.
  bool allows(Range range, int protection) const;
  void close_file() { maps_.reset(); }

 private:
  base::UniqueFd maps_;
};

// Whether a driver has pinned any page of this process, and so would go on using a moved one.
bool has_pinned_pages();

}  // namespace softhca
