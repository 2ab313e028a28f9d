#include "base/log.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <exception>
#include <string_view>

#include "base/settings.h"
#include "base/thread.h"

namespace base {

std::atomic<bool> internal::may_trace = true;

namespace {

constexpr std::string_view kPrefix = "vapi: ";
constexpr std::array<std::string_view, 4> kLevelNames = {"off", "error", "info", "trace"};

// Hashes of the lines printed so far. A program that fails in more ways than this has been told.
std::array<std::atomic<size_t>, 1024> printed;

bool is_new(std::string_view line) {
  const size_t hash = std::hash<std::string_view>()(line) | 1;
  for (size_t i = 0; i < printed.size(); ++i) {
    size_t found = 0;
    if (printed[(hash / 2 + i) % printed.size()].compare_exchange_strong(found, hash)) return true;
    if (found == hash) return false;
  }
  return false;
}

[[gnu::format(printf, 2, 0)]] void print(LogLevel level, const char* format, va_list arguments) {
  const int caller_errno = errno;
  if (level <= log_level()) {
    errno = caller_errno;  // For %m.
    std::array<char, 1024> line;
    size_t length = kPrefix.copy(line.data(), kPrefix.size());
    length += std::max(0, vsnprintf(&line[length], line.size() - length, format, arguments));
    length = std::min(length, line.size() - 1);
    line[length++] = '\n';
    if (level == LogLevel::kTrace || is_new({line.data(), length})) {
      const CancellationDeferred deferred;
      [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), length);
    }
  }
  errno = caller_errno;
}

enum class Reading : unsigned char { kNotStarted, kStarted };
std::atomic<Reading> reading = Reading::kNotStarted;
std::atomic<LogLevel> current_level = LogLevel::kError;

void read_level() try {
  const std::string name = setting("VAPI_LOG").value_or("error");
  const auto* const found = std::ranges::find_if(
      kLevelNames, [&](std::string_view known) { return equals_ignoring_case(name, known); });
  if (found == kLevelNames.end()) {
    log_error("VAPI_LOG=%s is not understood; use off, error, info or trace", name.c_str());
  } else {
    current_level = static_cast<LogLevel>(found - kLevelNames.begin());
  }
  internal::may_trace = current_level == LogLevel::kTrace;
} catch (const std::exception&) {
  reading = Reading::kNotStarted;
}

}  // namespace

// Reading the settings may log, so until it is done the level is the default one.
LogLevel log_level() {
  if (reading.load(std::memory_order_relaxed) == Reading::kNotStarted &&
      reading.exchange(Reading::kStarted) == Reading::kNotStarted) {
    read_level();
  }
  return current_level;
}

#define DEFINE_LOGGER(name, level)     \
  void name(const char* format, ...) { \
    va_list arguments;                 \
    va_start(arguments, format);       \
    print(level, format, arguments);   \
    va_end(arguments);                 \
  }
DEFINE_LOGGER(log_error, LogLevel::kError)
DEFINE_LOGGER(log_info, LogLevel::kInfo)
DEFINE_LOGGER(log_trace, LogLevel::kTrace)

}  // namespace base
