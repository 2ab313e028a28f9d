// Registered memory stays the program's own, whatever it is and whatever the program does with it.
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>

#include "tests/faults/conversation.h"
#include "tests/faults/process.h"

namespace tests {
namespace {

using Bytes = std::span<std::uint8_t>;

constexpr std::size_t kPage = 4096;
constexpr std::size_t kSize = 3 * kPage;

Bytes map(std::size_t size, int flags, int file = -1, int protection = PROT_READ | PROT_WRITE) {
  void* const start = mmap(nullptr, size, protection, flags, file, 0);
  return start == MAP_FAILED ? Bytes() : Bytes(static_cast<std::uint8_t*>(start), size);
}

Bytes allocate(std::size_t size) { return {static_cast<std::uint8_t*>(std::malloc(size)), size}; }

// The peer is a QP of this process, which the device reaches in the same ways as any other.
class OwnMemory : public VapiTest {
 protected:
  // Not destroyed with the fixture, which would have to remember them all.
  Region enrol(Bytes bytes, VAPI_mrw_acl_t rights = kEveryRegionRight) {
    VAPI_mr_t request = region_request(bytes, rights), reply;
    VAPI_mr_hndl_t handle;
    must(VAPI_register_mr(hca, &request, &handle, &reply));
    return {handle, reply.l_key, reply.r_key, bytes};
  }
  void release(const Region& region) { must(VAPI_deregister_mr(hca, region.handle)); }

  VAPI_wc_status_t access(VAPI_wr_opcode_t opcode, Remote remote, std::size_t length) {
    const VAPI_wc_status_t status =
        perform(pair_.first, {.opcode = opcode, .entries = local_.first(length), .remote = remote});
    if (status != VAPI_SUCCESS) {
      for (const Qp& qp : {pair_.first, pair_.second}) must(qp.move_to(VAPI_RESET));
      pair_.first.connect(pair_.second.address);
      pair_.second.connect(pair_.first.address);
    }
    return status;
  }

  void write(const Region& region, std::uint8_t value) {
    std::memset(local_.bytes.data(), value, region.bytes.size());
    ASSERT_EQ(access(VAPI_RDMA_WRITE, region.remote(), region.bytes.size()), VAPI_SUCCESS);
  }

  void use_heavily(const Region& region) {
    for (int i = heavy_use(region.bytes.size()); i > 0; --i) {
      ASSERT_EQ(access(VAPI_RDMA_READ, region.remote(), 1), VAPI_SUCCESS);
    }
  }

  // Registers all but the ends of a block, and checks what peers can and cannot do to it.
  void exercise(Bytes block) {
    constexpr std::size_t kMargin = 101;
    std::ranges::fill(block, 'm');
    const Region region = enrol(block.subspan(kMargin, block.size() - 2 * kMargin));
    for (const std::uint8_t value : {'l', 'h'}) {
      write(region, value);
      EXPECT_TRUE(is_all(region.bytes, value));
      EXPECT_NE(access(VAPI_RDMA_WRITE, region.remote(-1), 2), VAPI_SUCCESS);
      EXPECT_NE(access(VAPI_RDMA_WRITE, region.remote(1), region.bytes.size()), VAPI_SUCCESS);
      use_heavily(region);
    }
    release(region);
    local_.bytes[0] = 'x';
    EXPECT_NE(access(VAPI_RDMA_WRITE, region.remote(), 1), VAPI_SUCCESS);
    EXPECT_FALSE(is_in_shared_pages(region.bytes.data()));
    EXPECT_TRUE(is_all(region.bytes, 'h'));
    EXPECT_TRUE(is_all(block.first(kMargin), 'm') && is_all(block.last(kMargin), 'm'));
  }

  const std::pair<Qp, Qp> pair_ = connected_pair();
  const Region local_ = buffer(1 << 20);
};

TEST_F(OwnMemory, MovesToSharedPagesOnlyIfTheSettingAndTheAllocatorAllow) {
  const Region region = buffer(kSize);
  // A move is put off while a thread of the library is awake.
  EXPECT_TRUE(eventually([&] {
    use_heavily(region);
    return is_in_shared_pages(region.bytes.data()) == shared_pages_expected();
  }));
  if (getenv("LD_PRELOAD") != nullptr) {
    EXPECT_FALSE(shared_pages_expected()) << "the allocator was not preloaded";
  }
}

TEST_F(OwnMemory, MayBeOnTheHeapOrTheStackOrStaticOrThreadLocal) {
  static std::array<std::uint8_t, kSize> zeroed, initialised = {1};
  static thread_local std::array<std::uint8_t, kSize> local;
  std::array<std::uint8_t, kSize> automatic;
  std::vector<std::uint8_t> tiny(203), small(kSize), large(200'000);
  for (const Bytes block :
       std::initializer_list<Bytes>{zeroed, initialised, local, automatic, tiny, small, large}) {
    exercise(block);
  }
}

TEST_F(OwnMemory, AFileGetsTheWritesToASharedMappingAndNoneToAPrivateOne) {
  const base::UniqueFd file(open(testing::TempDir().c_str(), O_TMPFILE | O_RDWR, 0600));
  ASSERT_EQ(ftruncate(file.get(), kSize), 0);
  for (const auto& [flags, expected] : {std::pair(MAP_PRIVATE, '\0'), std::pair(MAP_SHARED, 'h')}) {
    const Bytes block = map(kSize, flags, file.get());
    exercise(block);
    munmap(block.data(), kSize);
    char in_file = -1;
    ASSERT_EQ(pread(file.get(), &in_file, 1, kPage), 1);
    EXPECT_EQ(in_file, expected);
  }
}

TEST_F(OwnMemory, MayBePartOfATransparentHugePage) {
  constexpr std::size_t kHuge = 2 << 20;
  const Bytes room = memory(2 * kHuge);
  const Bytes huge = room.subspan(-address_of(room.data()) % kHuge, kHuge);
  madvise(huge.data(), kHuge, MADV_HUGEPAGE);
  std::ranges::fill(huge, 'o');
  exercise(huge.subspan(kSize, kSize));
  EXPECT_TRUE(is_all(huge.first(kSize), 'o') && is_all(huge.subspan(2 * kSize), 'o'));
}

TEST_F(OwnMemory, MayBePartOfAReservedHugePage) {
  const Bytes huge = map(2 << 20, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB);
  if (huge.empty()) GTEST_SKIP() << "this host has reserved no huge pages (vm.nr_hugepages)";
  exercise(huge.subspan(kSize, kSize));
  munmap(huge.data(), huge.size());
}

TEST_F(OwnMemory, ReadOnlyMemoryIsReadAndNeverWritten) {
  static constexpr char kText[] = "constant";
  const Region region =
      enrol({reinterpret_cast<std::uint8_t*>(const_cast<char*>(kText)), sizeof kText},
            VAPI_EN_REMOTE_READ);
  use_heavily(region);
  EXPECT_NE(access(VAPI_RDMA_WRITE, region.remote(1), 1), VAPI_SUCCESS);
  EXPECT_EQ(access(VAPI_RDMA_READ, region.remote(), sizeof kText), VAPI_SUCCESS);
  EXPECT_STREQ(reinterpret_cast<char*>(local_.bytes.data()), "constant");
  release(region);
}

// Random requests against regions that overlap, compared with a copy that the test keeps.
TEST_F(OwnMemory, PeersReachOnlyTheBytesThatALiveKeyOfTheirDomainGrants) {
  struct Grant {
    Region region;
    VAPI_mrw_acl_t rights;
    bool valid;
  };
  Random random(1);
  const Bytes block = memory(8 * kPage);
  std::vector<std::uint8_t> expected(block.size());
  const std::array domains = {pd, pd, pd, create_pd()};
  const auto new_grant = [&] {
    const std::size_t size = random.magnitude(13);
    const VAPI_mrw_acl_t rights = VAPI_EN_LOCAL_WRITE | random.below(4) * VAPI_EN_REMOTE_WRITE;
    pd = domains[random.below(domains.size())];
    const Region region = enrol(block.subspan(random.below(block.size() - size), size), rights);
    return Grant{region, rights, std::exchange(pd, domains[0]) == domains[0]};
  };
  std::vector<Grant> grants;
  std::generate_n(std::back_inserter(grants), 8, new_grant);

  for (std::uint64_t i = repetitions(3000, 300'000); i > 0; --i) {
    Grant& chosen = grants[random.below(grants.size())];
    Grant used = chosen;
    if (random.below(30) == 0) {
      release(std::exchange(chosen, new_grant()).region);
      used.valid = false;
    } else if (used.valid && (used.rights & VAPI_EN_REMOTE_READ) != 0 && random.below(30) == 0) {
      use_heavily(used.region);
    }
    const std::ptrdiff_t size = used.region.bytes.size();
    const std::ptrdiff_t offset = random.below(8) == 0 ? -1 : random.below(size);
    const std::ptrdiff_t length = random.below(2) == 0 ? 1 : size - offset + random.below(2);
    const bool writes = random.below(2) == 0;
    const bool allowed = used.valid && offset >= 0 && offset + length <= size &&
                         (used.rights & (writes ? VAPI_EN_REMOTE_WRITE : VAPI_EN_REMOTE_READ)) != 0;

    const Bytes local = local_.bytes.first(length);
    const std::uint8_t value = i;
    std::memset(local.data(), value, length);
    const auto status =
        access(writes ? VAPI_RDMA_WRITE : VAPI_RDMA_READ, used.region.remote(offset), length);
    ASSERT_EQ(status, allowed ? VAPI_SUCCESS : VAPI_REM_ACCESS_ERR);
    std::uint8_t* const modelled = expected.data() + (used.region.bytes.data() - block.data());
    if (allowed && writes) std::memset(modelled + offset, value, length);
    ASSERT_TRUE(allowed ? std::memcmp(local.data(), modelled + offset, length) == 0
                        : is_all(local, value));
    ASSERT_EQ(std::memcmp(block.data(), expected.data(), block.size()), 0);
  }
  for (const Grant& grant : grants) release(grant.region);
}

std::atomic<std::uint64_t>* ticks_beside_region;
std::atomic<std::uint64_t> ticks;

// Each block keeps its value through a random mix of all that programs do near registered memory.
TEST_F(OwnMemory, SurvivesThreadsSignalsForksAndTheAllocator) {
  struct Block {
    std::atomic<std::uint64_t>* counter;  // In the region's first page, but not in the region.
    std::uint64_t count;
    std::uint8_t value;
    Region region;
  };
  Random random(2);
  const auto enrol_after_counter = [&](void* start, std::size_t size) {
    return enrol({static_cast<std::uint8_t*>(start) + sizeof(std::uint64_t), size});
  };
  const auto new_block = [&] {
    const std::size_t size = random.magnitude(18);
    void* const start = allocate(sizeof(std::uint64_t) + size).data();
    Block block{new (start) std::atomic<std::uint64_t>(0), 0, 1, enrol_after_counter(start, size)};
    write(block.region, block.value);
    return block;
  };
  std::vector<Block> blocks;
  std::generate_n(std::back_inserter(blocks), 6, new_block);
  const auto all_intact = [&] {
    return std::ranges::all_of(blocks, [](const Block& block) {
      return *block.counter == block.count && is_all(block.region.bytes, block.value);
    });
  };

  // Small enough to share its page with the blocks.
  const auto tick_counter = std::make_unique<std::atomic<std::uint64_t>>(0);
  ticks_beside_region = tick_counter.get();
  ticks = 0;
  std::signal(SIGALRM, [](int) { ++*ticks_beside_region, ++ticks; });
  const itimerval often{{0, 500}, {0, 500}};
  setitimer(ITIMER_REAL, &often, nullptr);

  for (std::uint64_t i = repetitions(150, 3000); i > 0 && !HasFailure(); --i) {
    Block& block = blocks[random.below(blocks.size())];
    const std::size_t size = block.region.bytes.size();
    use_heavily(block.region);
    switch (random.below(6)) {
      case 0: {  // A thread writes next to the region while it is released and used again.
        std::jthread neighbour([&](const std::stop_token& stop) {
          while (!stop.stop_requested()) ++*block.counter, ++block.count;
        });
        release(block.region);
        block.region = enrol(block.region.bytes);
        use_heavily(block.region);
        break;
      }
      case 1:
        in_child([&] {
          EXPECT_TRUE(all_intact());
          for (const Block& each : blocks) std::ranges::fill(each.region.bytes, 0);
        });
        break;
      case 2:
        EXPECT_EQ(WEXITSTATUS(std::system("exit 3")), 3);
        break;
      case 3: {  // Moved while still registered, as registration caches allow.
        void* const moved = std::realloc(block.counter, 2 * (sizeof(std::uint64_t) + size));
        block.counter = static_cast<std::atomic<std::uint64_t>*>(moved);
        release(std::exchange(block.region, enrol_after_counter(moved, size)));
        break;
      }
      case 4: {  // Freed likewise. What takes its place must be zero.
        std::free(block.counter);
        malloc_trim(0);
        const Bytes fresh(static_cast<std::uint8_t*>(std::calloc(size, 1)), size);
        EXPECT_TRUE(is_all(fresh, 0));
        std::free(fresh.data());
        release(std::exchange(block, new_block()).region);
        break;
      }
      default:
        write(block.region, ++block.value);
    }
    EXPECT_TRUE(all_intact()) << i;
  }

  const itimerval off{};
  setitimer(ITIMER_REAL, &off, nullptr);
  std::signal(SIGALRM, SIG_IGN);
  EXPECT_EQ(*tick_counter, ticks);
  for (const Block& block : blocks) {
    release(block.region);
    std::free(block.counter);
  }
}

TEST_F(OwnMemory, DiscardedPagesReadAsZeroOnceTheRegionIsGone) {
  const Region region = enrol(memory(kSize));
  use_heavily(region);
  ASSERT_EQ(madvise(region.bytes.data(), kSize, MADV_DONTNEED), 0);
  write(region, 'w');
  EXPECT_TRUE(is_all(region.bytes, 'w'));
  release(region);
  ASSERT_EQ(madvise(region.bytes.data(), kSize, MADV_DONTNEED), 0);
  EXPECT_TRUE(region.is_zero());
}

TEST_F(OwnMemory, ARegionMayBeUnmappedOrProtectedInPartBeforeItIsReleased) {
  const Region region = enrol(map(kSize, MAP_PRIVATE | MAP_ANONYMOUS));
  use_heavily(region);
  write(region, 'w');
  std::uint8_t* const start = region.bytes.data();
  ASSERT_EQ(mprotect(start + 2 * kPage, kPage, PROT_NONE), 0);
  ASSERT_EQ(munmap(start + kPage, kPage), 0);
  release(region);
  EXPECT_NE(msync(start + kPage, kPage, MS_ASYNC), 0) << "the hole has been filled";
  EXPECT_RET(try_region(region_request({start + 2 * kPage, 1}, 0)), VAPI_EINVAL_ACL);
  ASSERT_EQ(mprotect(start + 2 * kPage, kPage, PROT_READ), 0);
  EXPECT_TRUE(is_all({start, kPage}, 'w') && is_all({start + 2 * kPage, kPage}, 'w'));
}

TEST_F(OwnMemory, RegisteringSixteenGibibytesCostsNoneOfThem) {
  const Bytes vast = map(std::size_t{16} << 30, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
  if (vast.empty()) GTEST_SKIP() << "this host does not overcommit memory";
  use_heavily(buffer(1));
  const Footprint before = Footprint::now();
  const Region region = enrol(vast);
  local_.bytes[0] = 'e';
  for (int i = 0; i < 1000; ++i) {
    ASSERT_EQ(access(VAPI_RDMA_WRITE, region.remote(vast.size() - 1), 1), VAPI_SUCCESS);
  }
  EXPECT_EQ(vast.back(), 'e');
  expect_no_growth(before, Footprint::now());
  release(region);
  munmap(vast.data(), vast.size());
}

TEST_F(OwnMemory, CyclesOfRegistrationLeaveNothingBehind) {
  Random random(3);
  const auto run = [&](std::uint64_t cycles, std::uint64_t one_heavy_in) {
    for (std::uint64_t i = 0; i < cycles; ++i) {
      const Region region = enrol(allocate(random.magnitude(13)));
      if (i % one_heavy_in == 0) use_heavily(region);
      write(region, i);
      release(region);
      ASSERT_TRUE(is_all(region.bytes, i));
      std::free(region.bytes.data());
    }
  };
  run(1500, 100);  // Freed keys and handles rest before they are used again.
  const Footprint before = Footprint::now();
  run(repetitions(300, 100'000), shared_pages_expected() ? 1 : 100);
  expect_no_growth(before, Footprint::now());
}

}  // namespace
}  // namespace tests
