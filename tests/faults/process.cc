#include "tests/faults/process.h"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <vector>

#include "tests/support/check.h"
#include "tests/support/peer.h"
#include "tests/support/wait.h"

namespace tests {
namespace {

using Directory = std::filesystem::directory_iterator;

constexpr char kMemoryFile[] = "/memfd:softhca";

std::size_t entries_in(const char* path) { return std::distance(Directory(path), Directory()); }

std::vector<std::string> mappings() {
  std::ifstream maps("/proc/thread-self/maps");
  std::vector<std::string> lines;
  for (std::string line; std::getline(maps, line);) lines.push_back(line);
  return lines;
}

bool is_of_device(const std::string& mapping) {
  return mapping.find(kMemoryFile) != std::string::npos;
}

std::size_t bytes_in_memory_files() {
  std::set<ino_t> seen;
  std::size_t bytes = 0;
  for (const auto& descriptor : Directory("/proc/self/fd")) {
    std::error_code vanished;
    struct stat file {};
    if (is_of_device(read_symlink(descriptor, vanished)) &&
        stat(descriptor.path().c_str(), &file) == 0 && seen.insert(file.st_ino).second) {
      bytes += file.st_blocks * 512;
    }
  }
  return bytes;
}

}  // namespace

Holdings Holdings::now() {
  // ThreadSanitizer starts a thread of its own along with the program's first.
  if (kSanitized) std::thread([] {}).join();
  return {entries_in("/proc/self/fd"), kSanitized ? 0 : entries_in("/proc/self/task"),
          static_cast<std::size_t>(std::ranges::count_if(mappings(), is_of_device))};
}

std::ostream& operator<<(std::ostream& out, const Holdings& holdings) {
  return out << holdings.descriptors << " descriptors, " << holdings.threads << " threads, "
             << holdings.device_mappings << " mappings of the device";
}

void expect_return_to(const Holdings& before) {
  EXPECT_TRUE(eventually([&] { return Holdings::now() == before; }))
      << "from " << before << " to " << Holdings::now();
}

Footprint Footprint::now() {
  std::size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> resident_pages >> resident_pages;
  const struct mallinfo2 heap = mallinfo2();
  return {tests::mappings().size(), heap.uordblks + heap.hblkhd, bytes_in_memory_files(),
          resident_pages * getpagesize()};
}

std::ostream& operator<<(std::ostream& out, const Footprint& footprint) {
  return out << footprint.mappings << " mappings, KiB: " << footprint.heap_bytes / 1024 << " heap, "
             << footprint.memory_file_bytes / 1024 << " memory file, "
             << footprint.resident_bytes / 1024 << " resident";
}

// The margins are for the allocator's caches, and do not grow with the length of a run.
void expect_no_growth(const Footprint& before, const Footprint& after) {
  SCOPED_TRACE(testing::Message() << "from " << before << " to " << after);
  EXPECT_LE(after.memory_file_bytes, before.memory_file_bytes + (64 << 10));
  if (kSanitized) return;
  EXPECT_LE(after.mappings, before.mappings + 8);
  EXPECT_LE(after.heap_bytes, before.heap_bytes + (256 << 10));
  EXPECT_LE(after.resident_bytes, before.resident_bytes + (8 << 20));
}

bool is_in_shared_pages(const void* address) {
  const auto at = reinterpret_cast<uintptr_t>(address);
  return std::ranges::any_of(mappings(), [at](const std::string& line) {
    std::size_t dash = 0;
    return at >= std::stoul(line, &dash, 16) &&
           at < std::stoul(line.substr(dash + 1), nullptr, 16) && is_of_device(line) &&
           line[line.find(' ') + 4] == 's';
  });
}

bool shared_pages_expected() {
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  const bool host_allows =
      file_size.rlim_cur == RLIM_INFINITY && madvise(nullptr, 0, MADV_POPULATE_WRITE) == 0;
  return host_allows && !kSanitized && getenv("SOFTHCA_SHARED_PAGES") == nullptr &&
         mallinfo2().arena != 0;
}

void refuse_system_calls(std::initializer_list<long> numbers) {
  std::vector<sock_filter> filter = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const long number : numbers) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "the kernel takes no seccomp filter");
}

void in_child(const std::function<void()>& body) {
  EXPECT_TRUE(Peer([&](const Channel&) { body(); }).succeeds());
}

bool is_possible(const std::function<bool()>& step) {
  return Peer([&](const Channel& parent) { parent.send(step()); }).receive<bool>();
}

}  // namespace tests
