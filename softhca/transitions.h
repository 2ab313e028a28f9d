// Which changes of state and attributes a QP accepts: the rules that Linux applies to every NIC.
#pragma once

#include "softhca/context.h"

namespace softhca {

// Throws unless the transition exists, the mask fits it exactly and the values are in range.
void check_transition(const Context& context, ibv_qp_type type, ibv_qp_state from,
                      const ibv_qp_attr& attr, int mask);

void copy_attributes(const ibv_qp_attr& from, int mask, ibv_qp_attr& to);

}  // namespace softhca
