// Plain words for error completions, of which old programs print only the number.
#pragma once

#include <vapi.h>

namespace vapi {

// Logs each distinct error once.
void explain_completion_error(VAPI_wc_status_t status, bool is_receive);

}  // namespace vapi
