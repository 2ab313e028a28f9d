#include "tests/psib/psib.h"

#include <stdio.h>

#define INLINE_LIMIT 64

/* Ends every message. The payload before it is padded to a multiple of 8 bytes. */
struct tail {
  u_int16_t credits;
  u_int16_t length;
  volatile u_int32_t flag;
};

#define PADDED(length) MT_UP_ALIGNX_U32(length, 3)
#define MUST(call) check(call, #call)
/* The original leaves these records uninitialised. */
#define SOIL(record) memset(&(record), 0xA5, sizeof(record))

static VAPI_hca_hndl_t hca;
static VAPI_pd_hndl_t pd;
static VAPI_cq_hndl_t cq; /* serves both directions of every connection */
static IB_port_t port_num;
static VAPI_hca_port_t port;

void psib_fail(const char* what, const char* why) {
  fprintf(stderr, "psib: %s: %s\n", what, why);
  exit(1);
}

static void check(VAPI_ret_t result, const char* what) {
  if (result != VAPI_OK) psib_fail(what, VAPI_strerror(result));
}

void psib_open(void) {
  VAPI_hca_id_t name;
  u_int32_t count;
  VAPI_cqe_num_t entries;

  MUST(EVAPI_list_hcas(1, &count, &name));
  MUST(EVAPI_get_hca_hndl(name, &hca));
  for (port_num = 1;; port_num++) {
    MUST(VAPI_query_hca_port_prop(hca, port_num, &port));
    if (port.state == PORT_ACTIVE) break;
  }
  MUST(VAPI_create_cq(hca, 4096, &cq, &entries));
  if (entries < 4096) psib_fail("VAPI_create_cq", "too few entries");
  MUST(VAPI_alloc_pd(hca, &pd));
}

void psib_close(void) {
  MUST(VAPI_dealloc_pd(hca, pd));
  MUST(VAPI_destroy_cq(hca, cq));
  MUST(EVAPI_release_hca_hndl(hca));
}

static char* slot(const struct ring* ring, unsigned long number) {
  return ring->slots + number % RING_SLOTS * SLOT_SIZE;
}

static void create_ring(struct ring* ring, VAPI_mrw_acl_t rights) {
  VAPI_mrw_t request;

  ring->slots = calloc(RING_SLOTS, SLOT_SIZE);
  if (!ring->slots) psib_fail("calloc", strerror(errno));
  SOIL(request);
  request.type = VAPI_MR;
  request.start = (MT_virt_addr_t)ring->slots;
  request.size = RING_SLOTS * SLOT_SIZE;
  request.pd_hndl = pd;
  request.acl = rights;
  MUST(VAPI_register_mr(hca, &request, &ring->handle, &ring->region));
}

void psib_create(struct connection* connection) {
  VAPI_qp_init_attr_t request;
  VAPI_qp_prop_t granted;

  SOIL(request);
  request.cap.max_oust_wr_sq = request.cap.max_oust_wr_rq = 128;
  request.cap.max_sg_size_sq = request.cap.max_sg_size_rq = 4;
  request.pd_hndl = pd;
  request.sq_cq_hndl = request.rq_cq_hndl = cq;
  request.sq_sig_type = VAPI_SIGNAL_REQ_WR;
  request.rq_sig_type = VAPI_SIGNAL_ALL_WR;
  request.ts_type = IB_TS_RC;
  MUST(VAPI_create_qp(hca, &request, &connection->qp, &granted));

  create_ring(&connection->out, 0);
  create_ring(&connection->in, VAPI_EN_LOCAL_WRITE | VAPI_EN_REMOTE_WRITE);
  connection->self.lid = port.lid;
  connection->self.qp_num = granted.qp_num;
  connection->self.ring_address = connection->in.region.start;
  connection->self.ring_key = connection->in.region.r_key;
  connection->credits = RING_SLOTS;
}

static void post_receive(struct connection* connection, unsigned long number) {
  VAPI_rr_desc_t request;
  VAPI_sg_lst_entry_t entry;

  if (connection->by_rdma) return;
  entry.addr = (MT_virt_addr_t)slot(&connection->in, number);
  entry.len = SLOT_SIZE;
  entry.lkey = connection->in.region.l_key;
  SOIL(request);
  request.id = (MT_virt_addr_t)connection;
  request.opcode = VAPI_RECEIVE;
  request.sg_lst_p = &entry;
  request.sg_lst_len = 1;
  MUST(VAPI_post_rr(hca, connection->qp, &request));
}

static void modify(struct connection* connection, VAPI_qp_state_t state, VAPI_qp_attr_t* attr,
                   VAPI_qp_attr_mask_t mask) {
  VAPI_qp_cap_t cap;

  attr->qp_state = state;
  QP_ATTR_MASK_SET(mask, QP_ATTR_QP_STATE);
  MUST(VAPI_modify_qp(hca, connection->qp, attr, &mask, &cap));
  SOIL(*attr);
}

void psib_connect(struct connection* connection) {
  VAPI_qp_attr_t attr;
  int i;

  SOIL(attr);
  attr.pkey_ix = 0;
  attr.port = port_num;
  attr.remote_atomic_flags = VAPI_EN_REM_WRITE | VAPI_EN_REM_READ;
  modify(connection, VAPI_INIT, &attr,
         QP_ATTR_PKEY_IX | QP_ATTR_PORT | QP_ATTR_REMOTE_ATOMIC_FLAGS);
  for (i = 0; i < RING_SLOTS; i++) post_receive(connection, i);

  attr.av.sl = attr.av.grh_flag = attr.av.static_rate = attr.av.src_path_bits = 0;
  attr.av.dlid = connection->peer.lid;
  attr.dest_qp_num = connection->peer.qp_num;
  attr.path_mtu = MTU1024;
  attr.rq_psn = attr.min_rnr_timer = 0;
  attr.qp_ous_rd_atom = 1;
  modify(connection, VAPI_RTR, &attr,
         QP_ATTR_AV | QP_ATTR_DEST_QP_NUM | QP_ATTR_PATH_MTU | QP_ATTR_RQ_PSN |
             QP_ATTR_MIN_RNR_TIMER | QP_ATTR_QP_OUS_RD_ATOM);

  attr.sq_psn = 0;
  attr.timeout = 10;
  attr.retry_count = attr.rnr_retry = attr.ous_dst_rd_atom = 1;
  modify(connection, VAPI_RTS, &attr,
         QP_ATTR_SQ_PSN | QP_ATTR_TIMEOUT | QP_ATTR_RETRY_COUNT | QP_ATTR_RNR_RETRY |
             QP_ATTR_OUS_DST_RD_ATOM);
}

void psib_destroy(struct connection* connection) {
  MUST(VAPI_deregister_mr(hca, connection->out.handle));
  MUST(VAPI_deregister_mr(hca, connection->in.handle));
  free(connection->out.slots);
  free(connection->in.slots);
  MUST(VAPI_destroy_qp(hca, connection->qp));
}

static void drain_cq(void) {
  VAPI_wc_desc_t completion;
  VAPI_ret_t result;

  while ((result = VAPI_poll_cq(hca, cq, &completion)) == VAPI_SUCCESS) {
    struct connection* connection = (struct connection*)completion.id;

    if (completion.status != VAPI_SUCCESS)
      psib_fail("completion", VAPI_wc_status_sym(completion.status));
    if (completion.opcode == VAPI_CQE_RQ_SEND_DATA) {
      connection->lengths[connection->arrived++ % RING_SLOTS] = completion.byte_len;
    } else if (!connection->signals_sends) {
      psib_fail("an unsignalled request completed", VAPI_cqe_opcode_sym(completion.opcode));
    }
  }
  if (result != VAPI_CQ_EMPTY) check(result, "VAPI_poll_cq");
}

static void post_message(struct connection* connection, const void* payload, int length) {
  char* message = slot(&connection->out, connection->out.used);
  struct tail* tail = (struct tail*)(message + PADDED(length));
  VAPI_sr_desc_t request;
  VAPI_sg_lst_entry_t entry;
  VAPI_ret_t result;

  memcpy(message, payload, length);
  tail->credits = connection->owed;
  tail->length = length;
  tail->flag = 1;
  entry.addr = (MT_virt_addr_t)message;
  entry.len = PADDED(length) + sizeof(*tail);
  entry.lkey = connection->out.region.l_key;

  SOIL(request);
  request.id = (MT_virt_addr_t)connection;
  request.opcode = connection->by_rdma ? VAPI_RDMA_WRITE : VAPI_SEND;
  request.comp_type = connection->signals_sends ? VAPI_SIGNALED : VAPI_UNSIGNALED;
  request.sg_lst_p = &entry;
  request.sg_lst_len = 1;
  request.fence = TRUE;
  request.set_se = FALSE;
  if (connection->by_rdma) { /* so that the tail lands at the end of the peer's slot */
    request.remote_addr =
        connection->peer.ring_address + (message - connection->out.slots) + SLOT_SIZE - entry.len;
    request.r_key = connection->peer.ring_key;
  }
  for (;;) {
    result = (entry.len <= INLINE_LIMIT ? EVAPI_post_inline_sr : VAPI_post_sr)(hca, connection->qp,
                                                                               &request);
    if (result != VAPI_E2BIG_WR_NUM || !connection->signals_sends) break;
    drain_cq();
  }
  check(result, "posting a message");
  connection->out.used++;
  connection->credits--;
  connection->owed = 0;
}

bool psib_send(struct connection* connection, const void* payload, int length) {
  if (connection->credits < 2) return FALSE; /* the last one is for returning credits */
  post_message(connection, payload, length);
  return TRUE;
}

void psib_return_credits(struct connection* connection) {
  if (connection->owed >= RING_SLOTS / 2 && connection->credits > 0)
    post_message(connection, "", 0);
}

int psib_recvlook(struct connection* connection, const char** payload) {
  const unsigned long next = connection->in.used;
  char* start = slot(&connection->in, next);
  struct tail* tail;

  if (connection->by_rdma) {
    tail = (struct tail*)(start + SLOT_SIZE) - 1;
    if (!tail->flag) return -1;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
  } else {
    if (connection->arrived == next) drain_cq();
    if (connection->arrived == next) return -1;
    tail = (struct tail*)(start + connection->lengths[next % RING_SLOTS]) - 1;
  }
  if (tail->flag != 1 || PADDED(tail->length) > (char*)tail - start)
    psib_fail("message", "bad tail");
  tail->flag = 0;
  connection->credits += tail->credits;
  *payload = (char*)tail - PADDED(tail->length);
  return tail->length;
}

void psib_recvdone(struct connection* connection) {
  post_receive(connection, connection->in.used++);
  connection->owed++;
}
