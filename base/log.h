// Diagnostics on standard error, at the level that VAPI_LOG selects.
//
// Every line starts with "vapi: ". Nothing here allocates after the first call or changes errno.
#pragma once

#include <atomic>

namespace base {

enum class LogLevel : unsigned char { kOff, kError, kInfo, kTrace };

// The level in force. The first call reads the setting.
LogLevel log_level();

// Explains a failure: its cause and its cure. Each distinct text is printed once, so keep values
// that change from call to call (addresses, ids) out of it.
[[gnu::cold, gnu::format(printf, 1, 2)]] void log_error(const char* format, ...);

// Says what was chosen or tolerated. Each distinct text is printed once.
[[gnu::cold, gnu::format(printf, 1, 2)]] void log_info(const char* format, ...);

// Prints a line every time, if the level is kTrace.
[[gnu::cold, gnu::format(printf, 1, 2)]] void log_trace(const char* format, ...);

namespace internal {
extern std::atomic<bool> may_trace;
}

// One load, for hot paths. It is also true before the setting has been read.
inline bool may_trace() { return internal::may_trace.load(std::memory_order_relaxed); }

}  // namespace base
