/* libmpga: the driver's packet generator, which configure scripts probe for and programs link
 * unused. */
#ifndef VAPI_COMPAT_MPGA_H
#define VAPI_COMPAT_MPGA_H

#include "ib_defs.h"
#include "mtl_common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives MT_ENOSYS: no verb sends or receives raw packets, so they are not decoded. */
call_result_t MPGA_print_pkt(u_int8_t* packet_buf_p);

#ifdef __cplusplus
}
#endif

#endif
