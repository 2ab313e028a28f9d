/* libmosal: the few calls of the driver's operating-system layer that programs make.
 * The original kept a device file open, which a program had to reopen after fork. This library
 * keeps none, so it is always ready. */
#ifndef VAPI_COMPAT_MOSAL_H
#define VAPI_COMPAT_MOSAL_H

#include "mosal_timer.h"
#include "mtl_common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the library ready for use in this process. */
void MOSAL_user_lib_init(void);

/* Makes the library ready again after mosal_ioctl_close. */
call_result_t mosal_ioctl_open(void);

/* Lets go of what the library inherited from the parent process. */
call_result_t mosal_ioctl_close(void);

#ifdef __cplusplus
}
#endif

#endif
