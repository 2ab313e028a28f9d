// What this process holds, and what it is allowed to do.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <ostream>

namespace tests {

// Equal before and after anything that leaves nothing behind.
struct Holdings {
  static Holdings now();
  bool operator==(const Holdings&) const = default;

  std::size_t descriptors = 0;
  std::size_t threads = 0;
  std::size_t device_mappings = 0;  // Of the embedded device's memory files.
};
std::ostream& operator<<(std::ostream& out, const Holdings& holdings);

// Links to other processes end in the background, so this waits for it.
void expect_return_to(const Holdings& before);

// Steady once the allocator's and the library's pools have filled.
struct Footprint {
  static Footprint now();

  std::size_t mappings = 0;
  std::size_t heap_bytes = 0;
  std::size_t memory_file_bytes = 0;
  std::size_t resident_bytes = 0;
};
std::ostream& operator<<(std::ostream& out, const Footprint& footprint);

void expect_no_growth(const Footprint& before, const Footprint& after);

// Whether the embedded device has moved this address into shared memory, and whether it may.
bool is_in_shared_pages(const void* address);
bool shared_pages_expected();

// A sanitizer's own mappings and threads come and go.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

// Makes system calls fail with EPERM, in this thread and in all that it starts, as containers do.
void refuse_system_calls(std::initializer_list<long> numbers);

// Runs checks in a child, which may change itself for good.
void in_child(const std::function<void()>& body);

// Whether a child can take this step, which may need a privilege.
bool is_possible(const std::function<bool()>& step);

}  // namespace tests
