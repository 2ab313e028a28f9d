// Carrying out one send request. The poster does all of it: it takes the peer's receive, checks
// keys and bounds, moves the bytes once and adds the peer's completion.
#pragma once

#include "softhca/address.h"
#include "softhca/operation.h"

namespace softhca {

// One attempt. `heading` is for datagrams. `length` is set to the bytes of the local buffers.
Outcome deliver(const Poster& poster, Route& route, const ibv_send_wr& request,
                const Heading* heading, uint32_t& length);

}  // namespace softhca
