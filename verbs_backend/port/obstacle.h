// Why a port or an address cannot be used. It is thrown inside this folder and never leaves it.
#pragma once

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <string>

#include "base/log.h"
#include "base/thread.h"
#include "verbs_backend/port/port.h"

namespace verbs_backend {

struct Obstacle {
  PortError code;
  std::string text;  // The cause, then the cure.
};

[[gnu::format(printf, 2, 3)]] inline Obstacle obstacle(PortError code, const char* format, ...) {
  char text[900];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  return {code, text};
}

// The code for a call on a device that has failed and set errno.
inline PortError last_port_error() {
  const bool ran_out = errno == ENOMEM || errno == EAGAIN || errno == EMFILE || errno == ENFILE;
  return ran_out ? PortError::kShortage : PortError::kUnusable;
}

// Runs `body`, and logs the obstacle that it meets.
template <typename Body>
PortError explained(Body body) {
  const base::CancellationDeferred deferred;
  try {
    body();
    return PortError::kNone;
  } catch (const Obstacle& met) {
    base::log_error("%s", met.text.c_str());
    return met.code;
  }
}

}  // namespace verbs_backend
