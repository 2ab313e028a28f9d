// One test for each rule about moving a program's pages into shared memory and back.

#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "softhca/test_rig.h"
#include "tests/support/peer.h"

namespace softhca::testing {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kSize = 4 * kPage;

enum class Backing { kOrdinary, kShared, kSealed };

Backing backing_of(const void* address) {
  const auto at = reinterpret_cast<uintptr_t>(address);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    size_t dash = 0;
    if (at < std::stoul(line, &dash, 16) || at >= std::stoul(line.substr(dash + 1), nullptr, 16))
      continue;
    if (line.find("memfd:softhca") == std::string::npos) break;
    return line[line.find(' ') + 4] == 's' ? Backing::kShared : Backing::kSealed;
  }
  return Backing::kOrdinary;
}

size_t mapping_count() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

size_t bytes_in_memory_file() {
  for (const auto& fd : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code vanished;
    struct stat file {};
    if (read_symlink(fd, vanished).string().starts_with("/memfd:softhca") &&
        stat(fd.path().c_str(), &file) == 0) {
      return file.st_blocks * 512;
    }
  }
  throw std::runtime_error("no memory file");
}

char* map(size_t size, int flags = MAP_PRIVATE | MAP_ANONYMOUS, void* at = nullptr, int file = -1) {
  return static_cast<char*>(mmap(at, size, PROT_READ | PROT_WRITE, flags, file, 0));
}

class SharedPages : public ::testing::Test {
 protected:
  SharedPages() { std::fill_n(pages, kSize, 'p'); }

  // Writes one byte as a peer.
  void write(const ibv_mr* region, size_t offset, char value) {
    byte = value;
    ASSERT_EQ(end.perform(qp, IBV_WR_RDMA_WRITE, source, 1, target_of(region) + offset),
              IBV_WC_SUCCESS);
  }
  // Uses a region for long enough that it is asked for several times, and says whether it moved.
  bool moves(const ibv_mr* region, int rounds = 40) {
    do {
      for (int i = 0; i < 1000; ++i) write(region, 0, 'w');
    } while (--rounds > 0 && backing_of(region->addr) != Backing::kShared);
    EXPECT_EQ(*static_cast<char*>(region->addr), 'w');
    return backing_of(region->addr) == Backing::kShared;
  }
  ibv_mr* moved(void* memory, size_t length) {
    ibv_mr* const region = end.enrol(memory, length);
    EXPECT_TRUE(moves(region, 1000));
    return region;
  }

  End end;
  ibv_qp* qp = end.loopback().first;
  char byte = 0;
  Target source = target_of(end.enrol(&byte, 1));
  char* pages = map(kSize);
};

TEST_F(SharedPages, RegisteringTouchesNoPageAndLightUseMovesNone) {
  constexpr size_t kHuge = size_t{16} << 30;
  char* const untouched = map(kHuge, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
  ibv_mr* const huge = end.enrol(untouched, kHuge);
  std::vector<unsigned char> resident(kHuge / kPage);
  ASSERT_EQ(mincore(untouched, kHuge, resident.data()), 0);
  EXPECT_EQ(resident, std::vector<unsigned char>(resident.size()));
  EXPECT_FALSE(moves(huge)) << "it is over the budget";

  write(end.enrol(pages, kSize), 0, 'w');
  EXPECT_EQ(backing_of(pages), Backing::kOrdinary);
}

TEST_F(SharedPages, AHeapBlockMovesAndComesBackWithItsNeighboursIntact) {
  const std::string before(100, 'b');
  std::string block(100, 'x');
  const std::string after(100, 'a');
  ibv_mr* const region = moved(block.data(), block.size());
  write(region, 99, 'z');
  ASSERT_EQ(dereg_mr(region), 0);
  EXPECT_EQ(backing_of(block.data()), Backing::kOrdinary);
  EXPECT_EQ(before + block + after,
            std::string(100, 'b') + 'w' + std::string(98, 'x') + 'z' + std::string(100, 'a'));
}

TEST_F(SharedPages, GivingBackLeavesNoMappingAndNoMemoryBehind) {
  // Until the CQ's ring has been all the way round.
  for (int i = 0; i < 3; ++i) ASSERT_EQ(dereg_mr(moved(pages + kPage, kPage)), 0);
  const size_t mappings = mapping_count();
  const size_t bytes = bytes_in_memory_file();
  for (int i = 0; i < 20; ++i) ASSERT_EQ(dereg_mr(moved(pages + kPage, 2 * kPage)), 0);
  EXPECT_TRUE(tests::eventually([&] { return mapping_count() <= mappings; }));
  EXPECT_EQ(bytes_in_memory_file(), bytes);
  ASSERT_EQ(madvise(pages, kSize, MADV_DONTNEED), 0);
  EXPECT_EQ(std::count(pages, pages + kSize, 0), kSize);
}

TEST_F(SharedPages, OnlyPrivateAnonymousWritableUnlockedMemoryOffTheStackMoves) {
  std::array<char, 64 * kPage> on_stack;
  EXPECT_FALSE(moves(end.enrol(&on_stack[32 * kPage], 1)));
  static thread_local char in_thread_storage;
  EXPECT_FALSE(moves(end.enrol(&in_thread_storage, 1)));
  EXPECT_FALSE(moves(end.enrol(map(kPage, MAP_SHARED | MAP_ANONYMOUS), 1)));

  const int file = memfd_create("file", 0);
  ASSERT_EQ(ftruncate(file, kPage), 0);
  EXPECT_FALSE(moves(end.enrol(map(kPage, MAP_PRIVATE, nullptr, file), 1)));
  close(file);

  ASSERT_EQ(mlock(pages, kPage), 0);
  EXPECT_FALSE(moves(end.enrol(pages, 1)));
  ibv_mr* const partly_read_only = end.enrol(pages + kPage, 2 * kPage);
  ASSERT_EQ(mprotect(pages + 2 * kPage, kPage, PROT_READ), 0);
  EXPECT_FALSE(moves(partly_read_only));
}

TEST_F(SharedPages, RegistrationChecksProtection) {
  ASSERT_EQ(mprotect(pages + kPage, kPage, PROT_READ), 0);
  ASSERT_EQ(munmap(pages + 3 * kPage, kPage), 0);
  const auto iova = reinterpret_cast<uintptr_t>(pages);
  EXPECT_NE(reg_mr_iova2(end.pd, pages, 3 * kPage, iova, IBV_ACCESS_REMOTE_READ), nullptr);
  EXPECT_EQ(reg_mr_iova2(end.pd, pages, 3 * kPage, iova, IBV_ACCESS_LOCAL_WRITE), nullptr);
  EXPECT_EQ(reg_mr_iova2(end.pd, pages, kSize, iova, 0), nullptr);
  EXPECT_EQ(errno, EFAULT);
}

TEST_F(SharedPages, NothingMovesUnderAFileSizeLimit) {
  rlimit limit{1 << 30, RLIM_INFINITY};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  EXPECT_FALSE(moves(end.enrol(pages, kSize)));
  limit.rlim_cur = RLIM_INFINITY;
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

TEST_F(SharedPages, NothingMovesWhileAnotherThreadRunsButAParkedOneIsNoObstacle) {
  for (const bool parks : {false, true}) {
    std::array<int, 2> ends = {};
    ASSERT_EQ(pipe(ends.data()), 0);
    std::atomic<bool> started = false;
    std::thread other([&] {
      pollfd wake{ends[0], POLLIN, 0};
      started = true;
      parks ? idle_poll(&wake, 1, nullptr) : poll(&wake, 1, -1);
    });
    ASSERT_TRUE(tests::eventually([&] { return started.load(); }));
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_EQ(moves(end.enrol(pages, kSize)), parks);
    close(ends[1]);
    other.join();
    close(ends[0]);
  }
}

TEST_F(SharedPages, WithThreadsAboutPagesAreSealedAndNoStoreIsLost) {
  ibv_mr* const region = moved(pages + 8, kSize - 8);
  volatile auto* const neighbour = new (pages) uint64_t(0);
  std::atomic<bool> stop = false;
  uint64_t increments = 0;
  std::thread writer([&] {
    for (; !stop; ++increments) *neighbour = *neighbour + 1;
  });
  ASSERT_TRUE(tests::eventually([&] { return *neighbour != 0; }));
  const size_t bytes = bytes_in_memory_file();
  ASSERT_EQ(dereg_mr(region), 0);
  stop = true;
  writer.join();
  EXPECT_EQ(*neighbour, increments);
  EXPECT_EQ(backing_of(pages), Backing::kSealed);
  EXPECT_EQ(bytes_in_memory_file(), bytes - kSize);

  ASSERT_EQ(dereg_mr(moved(pages + 8, kSize - 8)), 0);
  EXPECT_EQ(backing_of(pages), Backing::kOrdinary) << "alone again, it can be given back";
}

TEST_F(SharedPages, ASignalHandlerLosesNoStoreNextToARegion) {
  static volatile uint64_t* neighbour = nullptr;
  static std::atomic<uint64_t> calls = 0;
  neighbour = new (pages) uint64_t(0);
  signal(SIGALRM, [](int) { *neighbour = *neighbour + 1, ++calls; });
  ualarm(100, 100);
  for (int i = 0; i < 30; ++i) EXPECT_EQ(dereg_mr(moved(pages + 8, kSize - 8)), 0);
  ualarm(0, 0);
  EXPECT_GT(calls, 0U);
  EXPECT_EQ(*neighbour, calls);
}

TEST_F(SharedPages, AForkedChildSharesNothingAndTheRegionMovesAgain) {
  ibv_mr* const region = moved(pages, kSize);
  tests::Peer child([this](const tests::Channel& parent) {
    pages[1] = 'c';
    parent.meet();
    parent.meet();
    EXPECT_EQ(pages[2], 'p');
  });
  child.meet();
  write(region, 2, 'n');
  child.meet();
  EXPECT_TRUE(child.succeeds());
  EXPECT_EQ(std::string(pages, 4), "wpnp");
  EXPECT_TRUE(moves(region));
}

TEST_F(SharedPages, OverlappingRegionsSeeTheSameBytesAndOnlyRegisteredPagesStayShared) {
  ibv_mr* const low = moved(pages, 2 * kPage);
  ibv_mr* const inner = moved(pages + 10, 10);
  ibv_mr* const high = moved(pages + kPage, 3 * kPage);
  write(low, kPage + 1, 'l');
  write(inner, 1, 'i');
  ASSERT_EQ(dereg_mr(low), 0);
  ASSERT_EQ(dereg_mr(inner), 0);
  EXPECT_TRUE(moves(high));
  EXPECT_EQ(backing_of(pages), Backing::kOrdinary);
  ASSERT_EQ(dereg_mr(moved(pages + 2 * kPage, 1)), 0);
  write(high, 3 * kPage - 1, 'h');
  EXPECT_EQ(backing_of(pages + kSize - 1), Backing::kShared);
  ASSERT_EQ(dereg_mr(high), 0);
  EXPECT_EQ(backing_of(pages + kPage), Backing::kOrdinary);
  EXPECT_EQ((std::string{pages[kPage + 1], pages[11], pages[kSize - 1]}), "lih");
}

TEST_F(SharedPages, PagesAreFoundWhereTheProgramHasMovedAndGrownThem) {
  ibv_mr* const other = moved(map(kPage), kPage);
  ibv_mr* const region = moved(pages, kSize);
  constexpr size_t kGrown = 64 * kSize;
  char* const elsewhere =
      static_cast<char*>(mremap(pages, kSize, kGrown, MREMAP_MAYMOVE | MREMAP_FIXED, map(kGrown)));
  std::fill(elsewhere + kSize, elsewhere + kGrown, 'g');
  ASSERT_EQ(map(kSize, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, pages), pages);
  pages[0] = 'n';
  ASSERT_EQ(mprotect(elsewhere + kPage, kPage, PROT_READ), 0);

  ASSERT_EQ(dereg_mr(region), 0);
  EXPECT_EQ(backing_of(elsewhere), Backing::kOrdinary);
  EXPECT_EQ(backing_of(elsewhere + kGrown - 1), Backing::kOrdinary);
  EXPECT_EQ(
      (std::string{elsewhere[0], elsewhere[kPage], elsewhere[kGrown - 1], pages[0], pages[1]}),
      (std::string{'w', 'p', 'g', 'n', 0}));
  EXPECT_EQ(*static_cast<char*>(other->addr), 'w');
  EXPECT_EQ(reg_mr_iova2(end.pd, elsewhere + kPage, 1, 0, IBV_ACCESS_LOCAL_WRITE), nullptr)
      << "still read-only";
}

TEST_F(SharedPages, NewMemoryAtAnOldAddressIsNotTakenForTheOld) {
  moved(pages, kSize);
  ASSERT_EQ(map(kSize, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, pages), pages);
  write(moved(pages, kSize), 5, 'n');
  EXPECT_EQ(pages[5], 'n');
}

TEST(SharedPagesSetting, ZeroTurnsThemOff) {
  struct Off : SharedPages {
    void TestBody() override { EXPECT_FALSE(moves(end.enrol(pages, kSize))); }
  };
  setenv("SOFTHCA_SHARED_PAGES", "0", 1);
  Off().TestBody();
  unsetenv("SOFTHCA_SHARED_PAGES");
}

// The peer writes without a pause, so a stop nearly always finds it inside a copy.
class Revocation : public ::testing::TestWithParam<Backing> {};

TEST_P(Revocation, HoldsAgainstAPeerThatIsStoppedInMidCopy) {
  constexpr size_t kLength = 1 << 20;
  constexpr int kRounds = 4;
  tests::Peer peer([](const tests::Channel& parent) {
    const End side;
    std::vector<char> ones(kLength, 1);
    const Target source = target_of(side.enrol(ones.data(), kLength));
    for (int round = 0; round < kRounds; ++round) {
      ibv_qp* const qp = side.connect_over(parent);
      const auto target = parent.receive<Target>();
      ibv_wc_status status = IBV_WC_SUCCESS;
      while (status == IBV_WC_SUCCESS)
        status = side.perform(qp, IBV_WR_RDMA_WRITE, source, kLength, target);
      EXPECT_EQ(status, IBV_WC_REM_ACCESS_ERR);
      parent.meet();
    }
  });
  const End end;
  char* const memory = map(kLength);
  const volatile char& last = memory[kLength - 1];
  for (int round = 0; round < kRounds; ++round) {
    end.connect_over(peer);
    ibv_mr* const region = end.enrol(memory, kLength);
    peer.send(target_of(region));
    if (GetParam() == Backing::kShared) {
      ASSERT_TRUE(
          tests::eventually([&] { return end.poll(), backing_of(memory) == Backing::kShared; }));
      memory[kLength - 1] = 0;
    }
    ASSERT_TRUE(tests::eventually([&] { return last == 1; }));
    kill(peer.pid(), SIGSTOP);
    ASSERT_EQ(waitpid(peer.pid(), nullptr, WUNTRACED), peer.pid());
    ASSERT_EQ(dereg_mr(region), 0);
    std::fill_n(memory, kLength, 0);
    kill(peer.pid(), SIGCONT);
    peer.meet();
    EXPECT_EQ(std::count(memory, memory + kLength, 0), kLength);
  }
  EXPECT_TRUE(peer.succeeds());
}

INSTANTIATE_TEST_SUITE_P(BothPaths, Revocation,
                         ::testing::Values(Backing::kOrdinary, Backing::kShared));

}  // namespace
}  // namespace softhca::testing
