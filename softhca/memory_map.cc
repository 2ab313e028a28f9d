#include "softhca/memory_map.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <charconv>

#include "base/settings.h"
#include "softhca/failure.h"

namespace softhca {
namespace {

// The leading fields of PROCMAP_QUERY's argument (Linux 6.11), which Debian 12's headers lack.
struct MappingQuery {
  uint64_t size = sizeof(MappingQuery);
  uint64_t flags;  // Readable and writable have the values of PROT_READ and PROT_WRITE.
  uint64_t address;
  Range found = {};
  uint64_t rest[8] = {};
};
constexpr unsigned long kQueryMapping = _IOWR('f', 17, MappingQuery);

// Takes a number and the separator after it.
uint64_t take_number(std::string_view& text, int base) {
  uint64_t number = 0;
  const char* const end = std::from_chars(text.begin(), text.end(), number, base).ptr;
  text.remove_prefix(std::min<size_t>(end - text.begin() + 1, text.size()));
  return number;
}

bool list_allows(Range range, int protection) {
  MappingList list;
  while (const std::optional<Mapping> mapping = list.next()) {
    if (mapping->range.end <= range.begin) continue;
    if (mapping->range.begin > range.begin) return false;
    if ((mapping->protection & protection) != protection) return false;
    range.begin = mapping->range.end;
    if (range.empty()) return true;
  }
  checked(list.complete() ? 0 : -1, "read /proc/self/maps");
  return false;
}

}  // namespace

std::optional<Mapping> MappingList::next() {
  std::string_view line;
  if (!file_.next(line)) return std::nullopt;
  Mapping mapping{};
  mapping.range.begin = take_number(line, 16);
  mapping.range.end = take_number(line, 16);
  if (line.size() < sizeof "rwxs") return std::nullopt;
  mapping.protection = (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0) |
                       (line[2] == 'x' ? PROT_EXEC : 0);
  mapping.shared = line[3] == 's';
  line.remove_prefix(sizeof "rwxs");
  mapping.offset = take_number(line, 16);
  const uint64_t major = take_number(line, 16);
  const uint64_t minor = take_number(line, 16);
  mapping.device = makedev(major, minor);
  mapping.inode = take_number(line, 10);
  mapping.name = base::trim(line);
  return mapping;
}

ProtectionCheck::ProtectionCheck()
    : maps_(checked(open(kMapsFile, O_RDONLY | O_CLOEXEC), "open /proc/self/maps")) {}

// Programs register on their hot path. One query takes a twentieth of the time of the list, and
// does not grow with it.
bool ProtectionCheck::allows(Range range, int protection) const {
  while (!range.empty()) {
    MappingQuery query{.flags = static_cast<uint64_t>(protection), .address = range.begin};
    if (ioctl(maps_.get(), kQueryMapping, &query) != 0) {
      return errno != ENOENT && list_allows(range, protection);
    }
    range.begin = query.found.end;
  }
  return true;
}

bool has_pinned_pages() {
  constexpr std::string_view kField = "VmPin:";
  ProcFile status("/proc/thread-self/status");
  for (std::string_view line; status.next(line);) {
    if (line.starts_with(kField)) return !base::trim(line.substr(kField.size())).starts_with("0 ");
  }
  return true;
}

}  // namespace softhca
