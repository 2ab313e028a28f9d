#include "softhca/shared_pages.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/settings.h"
#include "softhca/parking.h"
#include "softhca/remap.h"

namespace softhca {
namespace {

constexpr uint64_t kMaxExtentBytes = uint64_t{1} << 29;
constexpr uint64_t kMaxSharedBytes = uint64_t{1} << 31;
// Of the 65530 mappings that the kernel allows. Sealed ones stay, so they are counted.
constexpr unsigned kMaxMappings = 32768;
constexpr unsigned kMaxOwnMappings = 4096;
constexpr uint64_t kMaxSerial = (uint64_t{1} << (63 - SharedExtent::kOffsetBits)) - 2;

// In nanoseconds, as patience is. Asking again after a refusal costs 1% at most.
constexpr int32_t kAfterRefusal = 20'000'000;
int32_t cost_of_moving(Range pages) { return 150'000 + pages.size() * 8 / 5; }
static_assert(kMaxExtentBytes * 2 < INT32_MAX);

// Others count on MADV_DONTNEED zeroing pages. Valgrind swaps allocators without changing the
// symbol, but then glibc's own has never been used.
bool allocator_is_glibc() {
  Dl_info allocator{};
  Dl_info glibc{};
  dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator);
  dladdr(gnu_get_libc_version(), &glibc);
  return allocator.dli_fbase == glibc.dli_fbase && mallinfo2().arena != 0;
}

bool wanted_by_user() {
  const std::string value = base::setting("SOFTHCA_SHARED_PAGES").value_or("1");
  const auto is = [&](std::string_view word) { return base::equals_ignoring_case(value, word); };
  if (std::ranges::any_of(std::array{"1", "on", "yes", "true"}, is)) return true;
  if (std::ranges::any_of(std::array{"0", "off", "no", "false"}, is)) return false;
  base::log_error("SOFTHCA_SHARED_PAGES=%s is not understood; use 0 or 1", value.c_str());
  throw Failure{EINVAL};
}

bool refuse(const char* reason) {
  base::log_info("softhca0 stays with kernel copy: %s", reason);
  return false;
}

bool can_ever_share() {
  if (!wanted_by_user()) return refuse("SOFTHCA_SHARED_PAGES is 0");
  if (!allocator_is_glibc()) return refuse("the program's allocator is not glibc's");
  if (madvise(nullptr, 0, MADV_POPULATE_WRITE) != 0) return refuse("Linux is older than 5.14");
  return true;
}

bool is_private_memory(const Mapping& mapping) {
  constexpr std::string_view kMemfd = "/memfd:";
  const std::string_view name = mapping.name;
  const bool anonymous = mapping.inode == 0 && (name.empty() || name == "[heap]");
  const bool sealed =
      name.starts_with(kMemfd) && name.substr(kMemfd.size()).starts_with(kMemoryFileName);
  return (anonymous || sealed) && !mapping.shared && mapping.protection == (PROT_READ | PROT_WRITE);
}

}  // namespace

// Keeps peers and signal handlers out of all of this node's memory for a scope.
class SharedPages::Freeze {
 public:
  Freeze(SharedPages& pages, Range lost) : header_(pages.header_) {
    header_.frozen = 1;
    stragglers = pages.traffic_.await_visitors({.lost = lost});
  }
  Freeze(const Freeze&) = delete;
  Freeze& operator=(const Freeze&) = delete;
  ~Freeze() { header_.frozen = 0; }

  Traffic::Stragglers stragglers;

 private:
  const base::SignalsBlocked signals_;
  SharedHeader& header_;
};

SharedPages::SharedPages(Arena& arena, Traffic& traffic)
    : arena_(arena), header_(arena.header()), traffic_(traffic), enabled_(can_ever_share()) {
  struct stat file {};
  checked(fstat(arena.file(), &file), "identify its shared memory");
  device_ = file.st_dev;
  inode_ = file.st_ino;
}

int32_t SharedPages::patience_for(Range region) const {
  const Range pages = whole_pages(region);
  return enabled_ && pages.size() <= kMaxExtentBytes ? cost_of_moving(pages) : INT32_MAX;
}

bool SharedPages::is_ours(const Mapping& mapping) const {
  return mapping.inode == inode_ && mapping.device == device_;
}

// The program may have unmapped or moved an extent's pages, and put others at their address.
bool SharedPages::is_intact(uint64_t id, Range pages) const {
  const uint64_t origin = extent(id).range.begin - SharedExtent::offset_of(id);
  MappingList list;
  while (const std::optional<Mapping> mapping = list.next()) {
    if (mapping->range.end <= pages.begin) continue;
    if (mapping->range.begin > pages.begin || !is_ours(*mapping) || !mapping->shared) return false;
    if (mapping->range.begin - mapping->offset != origin) return false;
    pages.begin = mapping->range.end;
    if (pages.empty()) return true;
  }
  return false;
}

bool SharedPages::is_movable(Range pages) const {
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  if (file_size.rlim_cur != RLIM_INFINITY) return refuse("`ulimit -f` limits its memory file");
  if (is_in_use_by_caller(pages)) return refuse("a region lies in a stack or in thread storage");
  if (has_pinned_pages()) return refuse("another device has pinned some of the program's memory");

  unsigned mappings = 0;
  unsigned own_mappings = 0;
  uint64_t private_bytes = 0;
  MappingList list;
  while (const std::optional<Mapping> mapping = list.next()) {
    if (mapping->name.starts_with("/dev/infiniband/")) return refuse("a NIC could pin the pages");
    ++mappings;
    own_mappings += is_ours(*mapping) ? 1 : 0;
    const Range part = mapping->range.intersection(pages);
    if (!part.empty() && is_private_memory(*mapping)) private_bytes += part.size();
  }
  if (private_bytes != pages.size()) return refuse("a region is not private, anonymous memory");
  // This changes nothing in private memory, and fails where it is locked.
  if (msync(pages.pointer(), pages.size(), MS_INVALIDATE) != 0) return refuse("a region is locked");
  if (!list.complete() || mappings > kMaxMappings || own_mappings > kMaxOwnMappings) {
    return refuse("the program has too many mappings");
  }
  return true;
}

void SharedPages::share(SharedKey& region) {
  if (header_.has_extent(region.extent) || region.patience > 0) return;
  const int32_t patience = patience_for(region.range());
  region.patience = std::max(patience, kAfterRefusal);
  if (patience == INT32_MAX) return;

  const uint64_t id = find_or_make_extent(region);
  if (id == 0) return;
  if (fills(region, id)) ++filling_regions_[id % SharedExtent::kCapacity];
  region.extent = id;
  region.patience = patience;
  region.times_wanted = 0;
}

uint64_t SharedPages::find_or_make_extent(SharedKey& region) {
  const Range pages = whole_pages(region.range());
  Range joined = pages;
  for (const SharedExtent& other : header_.extents) {
    if (other.id == 0 || !other.range.overlaps(pages)) continue;
    if (other.range.contains(pages) && is_intact(other.id, pages)) return other.id;
    joined = joined.hull(other.range);
  }
  if (joined.size() > kMaxExtentBytes || !Solitude().achieved()) {
    refuse(joined.size() > kMaxExtentBytes ? "a region is too large" : "the program has threads");
    return 0;
  }
  // Joining moves the neighbours again, so a small region has to earn that too.
  if (region.times_wanted++ == 0 && joined.size() > 2 * pages.size()) {
    region.patience = cost_of_moving(joined);
    return 0;
  }
  // Taking the old extents back would cut a stopped peer's operation for no need.
  if (shared_bytes_ != 0 && Freeze(*this, {}).stragglers.touching.overlaps(joined)) return 0;
  withdraw(pages);
  const uint64_t id = make_extent(joined);
  return id != 0 || joined == pages ? id : make_extent(pages);
}

uint64_t SharedPages::make_extent(Range pages) {
  SharedExtent* const place =
      std::ranges::find_if(header_.extents, [](const SharedExtent& each) { return each.id == 0; });
  if (place == std::end(header_.extents) || shared_bytes_ + pages.size() > kMaxSharedBytes ||
      last_serial_ == kMaxSerial) {
    refuse("its budget of shared pages is spent");
    return 0;
  }
  if (!is_movable(pages)) return 0;
  const uint64_t id = ++last_serial_ * SharedExtent::kCapacity + (place - header_.extents);
  const uint64_t offset = SharedExtent::offset_of(id);
  arena_.reserve(SharedExtent::offset_of(id + SharedExtent::kCapacity));

  const Freeze freeze(*this, {});
  const Solitude solitude;
  if (!solitude.achieved() || freeze.stragglers.touching.overlaps(pages)) return 0;
  if (!move_to_file(pages, arena_.file(), offset)) {
    arena_.discard({offset, offset + pages.size()});
    return 0;
  }
  base::log_info("softhca0 has moved a region in heavy use to shared pages");
  shared_bytes_ += pages.size();
  place->range = pages;
  place->id = id;
  return id;
}

bool SharedPages::fills(const SharedKey& region, uint64_t id) const {
  return whole_pages(region.range()) == extent(id).range;
}

void SharedPages::release(SharedKey& region) {
  const uint64_t id = region.extent.exchange(0);
  if (id == 0) return;
  if (header_.has_extent(id) && fills(region, id)) --filling_regions_[id % SharedExtent::kCapacity];
  // Its extent may since have been joined with others under a new id.
  for (const SharedExtent& each : header_.extents) {
    const bool is_filled = filling_regions_[&each - header_.extents] != 0;
    if (each.id != 0 && !is_filled && each.range.overlaps(region.range())) dissolve(each.id);
  }
}

void SharedPages::withdraw(Range range) {
  if (shared_bytes_ == 0) return;
  for (const SharedExtent& each : header_.extents) {
    if (each.id != 0 && each.range.overlaps(range)) dissolve(each.id);
  }
}

void SharedPages::dissolve(uint64_t id) {
  const Range pages = extent(id).range;
  // Without the last page, where a Peer::View of the next extent begins.
  const Range offsets = {SharedExtent::offset_of(id),
                         SharedExtent::offset_of(id + SharedExtent::kCapacity) - page_size()};
  const Freeze freeze(*this, pages);
  extent(id).id = 0;
  filling_regions_[id % SharedExtent::kCapacity] = 0;
  shared_bytes_ -= pages.size();

  // By inode, since the program may have moved, split or grown the mapping.
  const Solitude solitude(Solitude::kPatiently);
  bool all_private = true;
  MappingList list;
  while (const std::optional<Mapping> mapping = list.next()) {
    if (!is_ours(*mapping) || !mapping->shared) continue;
    if (!offsets.contains({mapping->offset, mapping->offset + 1})) continue;
    const bool may_vanish = solitude.achieved() && !is_in_use_by_caller(mapping->range);
    all_private &=
        (may_vanish && give_back(*mapping, arena_.file())) || seal(*mapping, arena_.file());
  }
  if (all_private && list.complete()) {
    arena_.discard(offsets);
  } else {
    base::log_error("softhca0 could not take pages back from shared memory: %m");
  }
  traffic_.tell_visitors({.kind = Message::kSweep});
}

}  // namespace softhca
