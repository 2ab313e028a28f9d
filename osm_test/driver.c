// Drives OpenSM's unchanged osmt_mtl_regular_qp.c: one process sends management datagrams, another
// answers them, and both check every byte. Between them they call all ten of its functions.

#include <osmt_mtl_regular_qp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// Defined upstream, but missing from its header.
VAPI_ret_t osmt_mtl_qp_init(osmt_mtl_mad_res_t* res);
VAPI_ret_t osmt_mtl_qp_2_rtr_rts(osmt_mtl_mad_res_t* res);

#define CHECK(condition) check(condition, #condition, __LINE__)

enum {
  kDepth = 10,  // What osmtest asks for, each way.
  kSlotSize = GRH_LEN + MAD_SIZE,
  kExchanges = 200,
  kPolls = 100000,
  kPollMicroseconds = 200,
};

enum Direction { kRequest, kReply };

struct Address {
  IB_lid_t lid;
  VAPI_qp_num_t qp;
};

static void check(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, line, condition);
  exit(1);
}

// The first kDepth slots of upstream's buffer receive, and the next one sends.
static uint8_t* slot(const osmt_mtl_mad_res_t* res, VAPI_wr_id_t index) {
  return (uint8_t*)res->buf_ptr + index * kSlotSize;
}

static void fill_mad(uint8_t* mad, int exchange, enum Direction direction) {
  for (int i = 0; i < MAD_SIZE; ++i) mad[i] = (uint8_t)(i * 7 + exchange + direction * 101);
}

static osmt_mtl_mad_res_t open_hca(void) {
  osmt_mtl_mad_res_t res = {.hca_id = "InfiniHost0",
                            .port_num = 1,
                            .max_outs_sq = kDepth,
                            .max_outs_rq = kDepth,
                            .qkey = KNOWN_QP1_QKEY};
  CHECK(EVAPI_get_hca_hndl(res.hca_id, &res.hca_hndl) == VAPI_OK);
  return res;
}

// The release fails if upstream's clean-up, which ignores results, has left anything.
static void close_hca(osmt_mtl_mad_res_t* res) {
  CHECK(osmt_mtl_mad_cleanup(res) == VAPI_OK);
  CHECK(EVAPI_release_hca_hndl(res->hca_hndl) == VAPI_OK);
  free(res->buf_ptr);
}

// Posts the receives, then tells the peer where they are.
static struct Address meet(osmt_mtl_mad_res_t* res, int socket) {
  CHECK(osmt_mtl_mad_post_recv_bufs(res, slot(res, 0), kDepth, kSlotSize, 0) == kDepth);
  struct Address address = {res->slid, res->qp_id.qp_num};
  CHECK(write(socket, &address, sizeof address) == sizeof address);
  CHECK(read(socket, &address, sizeof address) == sizeof address);
  return address;
}

static void send_mad(osmt_mtl_mad_res_t* res, struct Address to, int exchange,
                     enum Direction direction) {
  VAPI_ud_av_hndl_t path;
  VAPI_wc_desc_t done;
  fill_mad(slot(res, kDepth), exchange, direction);
  CHECK(osmt_mtl_create_av(res, (int16_t)to.lid, &path) == VAPI_OK);
  CHECK(osmt_mtl_mad_send(res, exchange, slot(res, kDepth), to.qp, 0, KNOWN_QP1_QKEY, path) ==
        VAPI_OK);
  CHECK(osmt_mtl_mad_poll4cqe(res->hca_hndl, res->sq_cq_hndl, &done, kPolls, kPollMicroseconds,
                              &path) == VAPI_OK);
  CHECK(done.status == VAPI_SUCCESS);
  CHECK(done.id == (VAPI_wr_id_t)exchange);
}

// Returns the sender, as the completion gives it.
static struct Address receive_mad(osmt_mtl_mad_res_t* res, int exchange, enum Direction direction) {
  VAPI_wc_desc_t done;
  uint8_t expected[MAD_SIZE];
  fill_mad(expected, exchange, direction);
  CHECK(osmt_mtl_mad_poll4cqe(res->hca_hndl, res->rq_cq_hndl, &done, kPolls, kPollMicroseconds,
                              NULL) == VAPI_OK);
  CHECK(done.status == VAPI_SUCCESS);
  CHECK(done.id == (VAPI_wr_id_t)(exchange % kDepth));
  CHECK(done.byte_len == kSlotSize);
  CHECK(memcmp(slot(res, done.id) + GRH_LEN, expected, MAD_SIZE) == 0);
  CHECK(osmt_mtl_mad_post_recv_bufs(res, slot(res, done.id), 1, kSlotSize, done.id) == 1);
  return (struct Address){done.remote_node_addr.slid, done.remote_node_addr.qp_ety.qp};
}

// Sets up in one call, as osmtest does.
static void ask(int socket) {
  osmt_mtl_mad_res_t res = open_hca();
  CHECK(osmt_mtl_init_opened_hca(&res) == VAPI_OK);
  const struct Address responder = meet(&res, socket);
  for (int exchange = 0; exchange < kExchanges; ++exchange) {
    send_mad(&res, responder, exchange, kRequest);
    const struct Address sender = receive_mad(&res, exchange, kReply);
    CHECK(sender.lid == responder.lid && sender.qp == responder.qp);
  }
  VAPI_wc_desc_t surplus;
  CHECK(osmt_mtl_mad_poll4cqe(res.hca_hndl, res.rq_cq_hndl, &surplus, 3, kPollMicroseconds, NULL) ==
        VAPI_CQ_EMPTY);
  close_hca(&res);
}

// Sets up step by step, and replies to whoever the completion names.
static void answer(int socket) {
  osmt_mtl_mad_res_t res = open_hca();
  res.sq_cq_eventh = res.rq_cq_eventh = VAPI_INVAL_HNDL;
  CHECK(osmt_mtl_get_qp_resources(&res) == VAPI_OK);
  CHECK(osmt_mtl_qp_init(&res) == VAPI_OK);
  CHECK(osmt_mtl_mad_create_mr(&res) == VAPI_OK);
  CHECK(osmt_mtl_qp_2_rtr_rts(&res) == VAPI_OK);
  meet(&res, socket);
  for (int exchange = 0; exchange < kExchanges; ++exchange) {
    send_mad(&res, receive_mad(&res, exchange, kRequest), exchange, kReply);
  }
  close_hca(&res);
}

int main(void) {
  int sockets[2];
  CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);
  const pid_t responder = fork();
  CHECK(responder >= 0);
  close(sockets[responder == 0 ? 0 : 1]);
  if (responder == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    answer(sockets[1]);
    return 0;
  }
  ask(sockets[0]);
  int status;
  CHECK(waitpid(responder, &status, 0) == responder && status == 0);
  printf("%d requests and replies of %d bytes arrived intact\n", kExchanges, MAD_SIZE);
  return 0;
}
