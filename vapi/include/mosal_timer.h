/* libmosal: the processor's time counter. */
#ifndef VAPI_COMPAT_MOSAL_TIMER_H
#define VAPI_COMPAT_MOSAL_TIMER_H

#include "mtl_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How far MOSAL_get_time_counter advances in a second. The first call measures it, in 20 ms. */
u_int64_t MOSAL_get_counts_per_sec(void);

/* Reads the counter. */
static __inline__ u_int64_t MOSAL_get_time_counter(void) {
#ifdef __aarch64__
  u_int64_t counts;
  __asm__ __volatile__("mrs %0, cntvct_el0" : "=r"(counts));
  return counts;
#else
  return __builtin_ia32_rdtsc();
#endif
}

#ifdef __cplusplus
}
#endif

#endif
