/* Bit fields in 32-bit words: O is the offset of the lowest bit, and S the width, up to 32. */
#ifndef VAPI_COMPAT_BIT_OPS_H
#define VAPI_COMPAT_BIT_OPS_H

#include "mtl_types.h"

#define MASK32(S) ((u_int32_t)((1UL << (S)) - 1))
#define BITS32(O, S) (MASK32(S) << (O))

#define MT_EXTRACT32(W, O, S) (((W) >> (O)) & MASK32(S))
#define MT_INSERT32(W, F, O, S) ((W) = ((W) & ~BITS32(O, S)) | (((F)&MASK32(S)) << (O)))

/* The same in an array of words. A field does not span two of them. */
#define MT_EXTRACT_ARRAY32(A, O, S) MT_EXTRACT32(((const u_int32_t*)(A))[(O) / 32], (O) % 32, S)
#define MT_INSERT_ARRAY32(A, F, O, S) MT_INSERT32(((u_int32_t*)(A))[(O) / 32], F, (O) % 32, S)

#define mswab32(x) __builtin_bswap32(x)

#endif
