// Turns a VAPI call's failure into the tool's.
#pragma once

#include <vapi.h>
#include <vapi_common.h>

#include "tools/command_line.h"

namespace tools {

inline void check(VAPI_ret_t result, absl::string_view action) {
  if (result != VAPI_OK)
    fail("cannot %s: %s (%s)", action, VAPI_strerror(result), VAPI_strerror_sym(result));
}

}  // namespace tools
