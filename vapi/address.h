// Address vectors, as queue pairs and address handles both take them.
#pragma once

#include <infiniband/verbs.h>
#include <vapi.h>

namespace vapi {

// Reads the global route only if `grh_flag` is set, and never the port.
ibv_ah_attr translate_address(const VAPI_ud_av_t& vector);

}  // namespace vapi
