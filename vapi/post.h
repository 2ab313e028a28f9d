// What posting shares with the rest of the shim.
#pragma once

#include <vapi.h>

#include <cstdint>

#include "verbs_backend/work_queue.h"

namespace vapi {

// The most that any queue pair of the original took.
inline constexpr std::uint32_t kMaxInlineData = 460;

VAPI_ret_t result_of(verbs_backend::Posted posted);

}  // namespace vapi
