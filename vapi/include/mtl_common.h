/* libmtl_common: logging and error names, with allocation and alignment macros. */
#ifndef VAPI_COMPAT_MTL_COMMON_H
#define VAPI_COMPAT_MTL_COMMON_H

#include "bit_ops.h"
#include "mtl_types.h"
#include "sys/mtl_sys_defs.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  MT_MELLANOX_IEEE_VENDOR_ID = 0x02C9,
  MT_MELLANOX_PCI_VENDOR_ID = 0x15B3,
  MT_TOPSPIN_PCI_VENDOR_ID = 0x1867
};

typedef enum { mtl_log_trace = 0, mtl_log_debug = 1, mtl_log_error = 2 } mtl_log_types;

#define MAX_MTL_LOG_TYPES 3
#define MAX_MTL_LOG_SEVERITIES 8
#define MAX_MTL_LOG_LEN 512
#define MAX_MTL_LOG_LAYER 32
#define MAX_MTL_LOG_INFO 512

/* Writes "layer(sev): " and the message to standard error, if that type and severity are enabled.
 * The variable MTL_LOG enables them, with words such as "error:1234", "debug:1", "trace:12",
 * "LAYER_error:1" and "file:PATH". A type with no severities enables them all. */
void mtl_log(const char* layer, mtl_log_types log_type, char sev, const char* fmt, ...);

/* Applies words like those of MTL_LOG to one layer, or to all if layer is null. */
void mtl_log_set(char* layer, char* info);

/* Forgets the logging settings and closes the log file. MTL_LOG is read again on the next use. */
void mtl_common_cleanup(void);

/* What a result means, in words. */
const char* mtl_strerror(call_result_t errnum);

/* The name of a result's constant. */
const char* mtl_strerror_sym(call_result_t errnum);

/* What follows the first slash of a path, or all of it if there is none. */
const char* mtl_basename(const char* filename);

/* Turns a literal format into log arguments that add the file, the line and a newline. */
#define MT_FLFMT(fmt) "%s[%d]: " fmt "\n", mtl_basename(__FILE__), __LINE__

#define FUNC_IN MTL_DEBUG2("-> %s\n", __func__)
#define FUNC_OUT MTL_DEBUG2("<- %s\n", __func__)
#define MT_RETURN(rc) \
  {                   \
    FUNC_OUT;         \
    return (rc);      \
  }
#define MT_RETV \
  {             \
    FUNC_OUT;   \
    return;     \
  }

/* Only kernel stacks were ever checked. */
#define STACK_OK 1
#define MT_RETURN_IF_LOW_STACK(stack_watermark) \
  do {                                          \
  } while (0)

#define TNMALLOC(t, n) ((t*)MALLOC((n) * sizeof(t)))
#define TMALLOC(t) TNMALLOC(t, 1)
#define TNVMALLOC(t, n) TNMALLOC(t, n)
#define TVMALLOC(t) TNMALLOC(t, 1)
#define TNINTR_MALLOC(t, n) TNMALLOC(t, n)
#define TINTR_MALLOC(t) TNMALLOC(t, 1)

#define POWER2(power) (1 << (power))

/* Round value down or up to a multiple of 2 to the power of mask. */
#define MT_DOWN_ALIGNX(value, mask) ((unsigned long)(value) & (~0UL << (mask)))
#define MT_UP_ALIGNX(value, mask) MT_DOWN_ALIGNX((unsigned long)(value) + ~(~0UL << (mask)), mask)
#define MT_DOWN_ALIGNX_VIRT(value, mask) ((MT_virt_addr_t)MT_DOWN_ALIGNX(value, mask))
#define MT_UP_ALIGNX_VIRT(value, mask) ((MT_virt_addr_t)MT_UP_ALIGNX(value, mask))
#define MT_DOWN_ALIGNX_PHYS(value, mask) ((MT_phys_addr_t)MT_DOWN_ALIGNX(value, mask))
#define MT_UP_ALIGNX_PHYS(value, mask) ((MT_phys_addr_t)MT_UP_ALIGNX(value, mask))
#define MT_DOWN_ALIGNX_U32(value, mask) ((u_int32_t)MT_DOWN_ALIGNX(value, mask))
#define MT_UP_ALIGNX_U32(value, mask) ((u_int32_t)MT_UP_ALIGNX(value, mask))
#define MT_DOWN_ALIGNX_U64(value, mask) ((u_int64_t)MT_DOWN_ALIGNX(value, mask))
#define MT_UP_ALIGNX_U64(value, mask) ((u_int64_t)MT_UP_ALIGNX(value, mask))
#define MT_DOWN_ALIGNX_ULONG_PTR(value, mask) ((MT_ulong_ptr_t)MT_DOWN_ALIGNX(value, mask))
#define MT_UP_ALIGNX_ULONG_PTR(value, mask) ((MT_ulong_ptr_t)MT_UP_ALIGNX(value, mask))
#define MT_DOWN_ALIGNX_SIZE(value, mask) ((MT_size_t)MT_DOWN_ALIGNX(value, mask))
#define MT_UP_ALIGNX_SIZE(value, mask) ((MT_size_t)MT_UP_ALIGNX(value, mask))
#define MT_DOWN_ALIGNX_ULONG(value, mask) ((unsigned long)MT_DOWN_ALIGNX(value, mask))
#define MT_UP_ALIGNX_ULONG(value, mask) ((unsigned long)MT_UP_ALIGNX(value, mask))

#ifdef __cplusplus
}
#endif

#endif
