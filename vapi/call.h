// The boundary of every control call: exceptions become result codes, and the call is traced.
#pragma once

#include <vapi.h>

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "base/raw_enum.h"
#include "vapi/trace.h"

namespace vapi {

// Ends a control call with this result.
struct Refusal {
  VAPI_ret_t code;
};

inline void require(bool condition, VAPI_ret_t otherwise) {
  if (!condition) throw Refusal{otherwise};
}

template <typename... T>
void require_pointers(const T*... pointers) {
  require((... && (pointers != nullptr)), VAPI_EINVAL_PARAM);
}

// The result is VAPI_OK unless `body` throws. It is not a cancellation point.
VAPI_ret_t control_call(const char* name, Arguments arguments, absl::FunctionRef<void()> body);

using base::raw;

}  // namespace vapi
