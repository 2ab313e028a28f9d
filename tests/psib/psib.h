/* A message channel over VAPI in the manner of ParaStation's psib, in the C of its time.
 *
 * Each connection has two rings of 16 slots. A message costs its sender a credit, which comes back
 * with a later message or, failing that, with an empty one. Messages travel as sends, or as RDMA
 * writes that end in a flag for which the receiver watches. */
#ifndef TESTS_PSIB_PSIB_H
#define TESTS_PSIB_PSIB_H

#include <evapi.h>
#include <vapi.h>
#include <vapi_common.h>

#define RING_SLOTS 16
#define SLOT_SIZE 1024

struct ring {
  char* slots;
  VAPI_mr_hndl_t handle;
  VAPI_mrw_t region;
  unsigned long used; /* slots so far */
};

/* What the two ends tell each other. */
struct endpoint {
  IB_lid_t lid;
  VAPI_qp_num_t qp_num;
  VAPI_virt_addr_t ring_address;
  VAPI_rkey_t ring_key;
};

struct connection {
  bool by_rdma;
  bool signals_sends;
  VAPI_qp_hndl_t qp;
  struct ring out, in;
  struct endpoint self, peer;
  int credits, owed;
  unsigned long arrived;        /* sends that have filled a slot of `in` */
  unsigned lengths[RING_SLOTS]; /* and their sizes */
};

void psib_fail(const char* what, const char* why) __attribute__((noreturn));

void psib_open(void);
void psib_close(void);

/* The caller sets by_rdma and signals_sends, and between the two calls peer. */
void psib_create(struct connection* connection);
void psib_connect(struct connection* connection);
void psib_destroy(struct connection* connection);

/* FALSE if there is no credit for it. */
bool psib_send(struct connection* connection, const void* payload, int length);
void psib_return_credits(struct connection* connection);

/* The next message's length, or -1. Its payload is valid until psib_recvdone. */
int psib_recvlook(struct connection* connection, const char** payload);
void psib_recvdone(struct connection* connection);

#endif
