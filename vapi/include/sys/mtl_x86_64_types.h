/* Address-sized integers and their printf formats, for 64-bit Linux. */
#ifndef VAPI_COMPAT_SYS_MTL_X86_64_TYPES_H
#define VAPI_COMPAT_SYS_MTL_X86_64_TYPES_H

typedef unsigned long MT_phys_addr_t;
typedef unsigned long MT_virt_addr_t;
typedef unsigned long MT_offset_t;
typedef unsigned long MT_size_t;
typedef int MT_half_ptr_t;
typedef unsigned int MT_uhalf_ptr_t;
typedef long MT_long_ptr_t;
typedef unsigned long MT_ulong_ptr_t;

#define PAGESHIFT 12
#ifndef PAGESIZE
#define PAGESIZE (1UL << PAGESHIFT)
#endif
#define __ARCH_MIN_PAGE_SIZE (1UL << PAGESHIFT)

#define SIZE_T_FMT "0x%lX"
#define SIZE_T_XFMT "0x%lX"
#define SIZE_T_DFMT "%lu"
#define OFF_T_FMT "0x%lX"
#define VIRT_ADDR_FMT "0x%lX"
#define PHYS_ADDR_FMT "0x%lX"
#define U64_FMT "0x%lX"
#define MT_ULONG_PTR_FMT "0x%lX"
#define MT_PID_FMT "%lu"

#endif
