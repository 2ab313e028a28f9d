/* Allocation and byte-order macros. The byte order comes from the compiler, not from a -D flag. */
#ifndef VAPI_COMPAT_SYS_MTL_SYS_DEFS_H
#define VAPI_COMPAT_SYS_MTL_SYS_DEFS_H

#include <stdlib.h>
#include <string.h>

#include "../mtl_log.h"
#include "../mtl_types.h"

/* Marks for the direction of a parameter. */
#ifndef IN
#define IN
#endif
#ifndef OUT
#define OUT
#endif

#define __INLINE__ __inline__
#define MAKE_LONGLONG(a) a##LL
#define MAKE_ULONGLONG(a) a##ULL
#define _UI32_MAX 0xFFFFFFFFUL
#define _UI64_MAX 0xFFFFFFFFFFFFFFFFULL

/* None of these aligns or clears the memory. */
#define MALLOC(bsize) malloc(bsize)
#define VMALLOC(bsize) malloc(bsize)
#define INTR_MALLOC(bsize) malloc(bsize)
#define FREE(ptr) free(ptr)
#define VFREE(ptr) free(ptr)
#define ALLOCA(bsize) __builtin_alloca(bsize)
#define FREEA(ptr)

#define mt_generic_16_swap(x) __builtin_bswap16(x)
#define mt_generic_32_swap(x) __builtin_bswap32(x)
#define mt_generic_64_swap(x) __builtin_bswap64(x)

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define mt_swap16le(x) ((u_int16_t)(x))
#define mt_swap32le(x) ((u_int32_t)(x))
#define mt_swap64le(x) ((u_int64_t)(x))
#define mt_be16_swap(x) mt_generic_16_swap(x)
#define mt_be32_swap(x) mt_generic_32_swap(x)
#define mt_be64_swap(x) mt_generic_64_swap(x)
#else
#error "vapi-compat serves little-endian machines only"
#endif

#define MOSAL_cpu_to_be16(x) mt_be16_swap(x)
#define MOSAL_cpu_to_be32(x) mt_be32_swap(x)
#define MOSAL_cpu_to_be64(x) mt_be64_swap(x)
#define MOSAL_be16_to_cpu(x) mt_be16_swap(x)
#define MOSAL_be32_to_cpu(x) mt_be32_swap(x)
#define MOSAL_be64_to_cpu(x) mt_be64_swap(x)
#define MOSAL_cpu_to_le16(x) mt_swap16le(x)
#define MOSAL_cpu_to_le32(x) mt_swap32le(x)
#define MOSAL_cpu_to_le64(x) mt_swap64le(x)
#define MOSAL_le16_to_cpu(x) mt_swap16le(x)
#define MOSAL_le32_to_cpu(x) mt_swap32le(x)
#define MOSAL_le64_to_cpu(x) mt_swap64le(x)

#endif
