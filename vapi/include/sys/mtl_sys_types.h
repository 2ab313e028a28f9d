/* What the other headers need from the platform. */
#ifndef VAPI_COMPAT_SYS_MTL_SYS_TYPES_H
#define VAPI_COMPAT_SYS_MTL_SYS_TYPES_H

#ifndef __LP64__
#error "vapi-compat serves 64-bit programs only: compile without -m32"
#endif

#include <sys/types.h>

#include "mtl_x86_64_types.h"

#ifndef MT_64BIT
#define MT_64BIT
#endif
#define MT_API
#define MT_BYTE_ALIGN(n) __attribute__((aligned(n)))

#ifndef FALSE
#define FALSE 0
#endif
#ifndef TRUE
#define TRUE 1
#endif

#endif
