/* Results of the mtl_*, MOSAL_* and MPGA_* calls. The verbs return VAPI_ret_t. */
#ifndef VAPI_COMPAT_MTL_ERRNO_H
#define VAPI_COMPAT_MTL_ERRNO_H

#include <errno.h>

typedef enum {
  MT_OK = 0,
  MT_ERROR = -1,
  MT_ENOINIT = -2,
  MT_EINVAL = -3,
  MT_ENORSC = -4,
  MT_EPERM = -5,
  MT_ENOSYS = -6,
  MT_EAGAIN = -7,
  MT_EALIGN = -8,
  MT_EDEADLK = -9,
  MT_ENOENT = -10,
  MT_EACCES = -11,
  MT_EINTR = -12,
  MT_ESTATE = -13,
  MT_ESYSCALL = -14,
  MT_ETIMEDOUT = -110,
  MT_SYS_EINVAL = -22,
  MT_ENOMOD = -38,
  MT_EKMALLOC = -1000,
  MT_ENOMEM = -1001,
  MT_EMALLOC = -1002,
  MT_EFAULT = -1003,
  MT_ENODEV = -1200,
  MT_EBUSY = -1201,
  MT_EBUSBUSY = -1202,
  MT_EI2CNACK = -1400,
  MT_EI2PINHI = -1401,
  MT_EI2TOUT = -1402,
  MT_DUMMY_ERROR = -1401
} call_result_t;

#endif
