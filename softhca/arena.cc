#include "softhca/arena.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "softhca/shared_mutex.h"

namespace softhca {

uint64_t page_size() { return getpagesize(); }

uint64_t random_number() {
  uint64_t number = 0;
  checked(getrandom(&number, sizeof number, GRND_INSECURE), "get a random number");
  return number;
}

void* map_shared(int file, uint64_t offset, uint64_t length, int extra_flags) {
  void* const mapping =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED | extra_flags, file, offset);
  if (mapping == MAP_FAILED) {
    base::log_error("softhca0 cannot map shared memory: %m; see `ulimit -v` and vm.max_map_count");
    return nullptr;
  }
  madvise(mapping, length, MADV_DONTFORK);
  // A core dump would fill in every hole.
  madvise(mapping, length, MADV_DONTDUMP);
  return mapping;
}

ArenaView::ArenaView(base::UniqueFd file) : file_(std::move(file)) {
  header_ = at<SharedHeader>(0);
  require(header_ != nullptr, ENOMEM);
}

ArenaView::~ArenaView() {
  for (unsigned segment = 0; segment < kSegments; ++segment) {
    const Range bounds = bounds_of(segment);
    if (origins_[segment] != 0) munmap(at<char>(bounds.begin), bounds.size());
  }
}

uintptr_t ArenaView::map(unsigned segment) {
  const std::lock_guard lock(mapping_);
  if (origins_[segment] == 0) {
    const Range bounds = bounds_of(segment);
    if (void* const mapping = map_shared(file(), bounds.begin, bounds.size())) {
      origins_[segment] = reinterpret_cast<uintptr_t>(mapping) - bounds.begin;
    }
  }
  return origins_[segment];
}

Arena::Arena()
    : ArenaView(base::UniqueFd(
          checked(memfd_create(kMemoryFileName, MFD_CLOEXEC), "create shared memory"))) {
  extend(sizeof(SharedHeader));
  header().id = random_number();
  init_shared_mutex(header().life);
  for (pthread_mutex_t& mutex : header().atomics) init_shared_mutex(mutex);
}

// Peers and sealed pages may keep the file itself alive for long.
Arena::~Arena() {
  if (!has_abandoned_blocks_) discard({0, top_});
}

uint64_t Arena::extend(uint64_t bytes) {
  bytes = whole_pages({0, bytes}).size();
  const std::lock_guard lock(growing_);
  uint64_t offset = top_;
  while (segment_of(offset) != segment_of(offset + bytes - 1)) {
    offset = bounds_of(segment_of(offset)).end;
  }
  require(segment_of(offset) < kSegments, ENOMEM);
  reserve(offset + bytes);
  require(at<char>(offset) != nullptr, ENOMEM);
  top_ = offset + bytes;
  return offset;
}

void Arena::reserve(uint64_t size) {
  const std::lock_guard lock(sizing_);
  if (size <= file_size_) return;
  // Passing the limit would raise SIGXFSZ.
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (size > limit.rlim_cur) {
    base::log_error("softhca0 keeps its queues in a memory file, which has outgrown `ulimit -f`");
    throw Failure{ENOMEM};
  }
  checked(ftruncate(file(), size), "grow its shared memory");
  file_size_ = size;
}

void Arena::discard(Range offsets) const {
  fallocate(file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offsets.begin, offsets.size());
}

Arena::Block::Block(Arena& arena, uint64_t bytes) : arena_(arena) {
  bytes = whole_pages({0, bytes}).size();
  const std::lock_guard lock(arena.recycling_);
  std::vector<uint64_t>& free = arena.free_by_size_[bytes];
  if (free.empty()) {
    place_.begin = arena.extend(bytes);
  } else {
    place_.begin = free.back();
    free.pop_back();
  }
  place_.end = place_.begin + bytes;
}

Arena::Block::~Block() {
  if (abandoned_) {
    // The first page may hold a lock of that peer's. Wiped, it would stay on its thread's list of
    // robust mutexes, which the C library writes through long after the mapping has gone.
    arena_.has_abandoned_blocks_ = true;
    arena_.discard({place_.begin + page_size(), place_.end});
    return;
  }
  arena_.discard(place_);
  // Without memory to note it in, only the offsets are lost.
  as_verb([this] {
    const std::lock_guard lock(arena_.recycling_);
    arena_.free_by_size_[place_.size()].push_back(place_.begin);
  });
}

}  // namespace softhca
