/* Basic types that all the libraries share. */
#ifndef VAPI_COMPAT_MTL_TYPES_H
#define VAPI_COMPAT_MTL_TYPES_H

#include "mtl_errno.h"
#include "sys/mtl_sys_types.h"

typedef unsigned char MT_bool;
typedef unsigned int MT_u_int_t;
typedef u_int32_t MT_dev_id_t;

/* Old C takes bool from here. <stdbool.h> would break programs with their own true and false. */
#if !defined(__cplusplus) && !defined(bool) && \
    !(defined(__STDC_VERSION__) && __STDC_VERSION__ >= 202311L)
#define bool MT_bool
#endif

#define IS_FALSE(b) ((b) == 0)
#define IS_TRUE(b) ((b) != 0)
#define EMPTY

typedef enum { LOGIC_LOW = 0, LOGIC_HIGH = 1 } logic_t;

typedef enum { MEM = 0, PCI = 1, I2C = 2, MPC860 = 3, SIM = 4, MT_DUMMY_BUS = 5 } MT_bus_t;

typedef void (*void_func_t)(void);
typedef void (*rx_func_t)(MT_virt_addr_t, u_int32_t, void*);

/* The name of a bus type. */
static __inline__ const char* MT_strbus(MT_bus_t bustype) {
  switch (bustype) {
    case MEM:
      return "MEM";
    case PCI:
      return "PCI";
    case I2C:
      return "I2C";
    case MPC860:
      return "MPC860";
    case SIM:
      return "SIM";
    default:
      return "Unknown bus";
  }
}

#endif
