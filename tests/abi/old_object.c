/* Stands for an object file of 2004: it includes none of our headers, and has its own idea of the
 * layouts and numbers. It calls into all four libraries and sends itself a message. */
#include <stdio.h>
#include <stdlib.h>

typedef unsigned long handle;

struct port {
  unsigned mtu, max_message;
  unsigned short lid;
  char rest[34];
};
struct capacities {
  unsigned sends, receives, gather, scatter, inline_bytes;
};
struct qp_request {
  handle send_cq, receive_cq;
  struct capacities cap;
  unsigned rdd, send_signalling, receive_signalling;
  handle pd;
  unsigned transport;
};
struct qp_reply {
  unsigned number;
  struct capacities cap;
};
struct qp_attributes {
  unsigned state, before_mtu[4], mtu, before_peer[10], peer_qp, before_port[2];
  unsigned char port, before_lid[21];
  unsigned short peer_lid;
  unsigned char before_timeout[16], timeout, rest[51];
};
struct region {
  unsigned type, lkey, rkey;
  unsigned long start, size;
  handle pd;
  unsigned rights;
  unsigned long physical[3];
};
struct entry {
  unsigned long address;
  unsigned length, lkey;
};
struct request {
  unsigned long id;
  unsigned opcode, signalling;
  struct entry* entries;
  unsigned count, immediate;
  unsigned long only_for_sends[9];
};
struct completion {
  unsigned status;
  unsigned long id;
  unsigned qp, opcode, length;
  unsigned char has_immediate;
  unsigned immediate, rest[9];
};

int EVAPI_get_hca_hndl(const char*, unsigned*);
int VAPI_query_hca_port_prop(unsigned, unsigned char, struct port*);
int VAPI_alloc_pd(unsigned, handle*);
int VAPI_create_cq(unsigned, unsigned, handle*, unsigned*);
int VAPI_create_qp(unsigned, struct qp_request*, handle*, struct qp_reply*);
int VAPI_modify_qp(unsigned, handle, struct qp_attributes*, unsigned*, struct capacities*);
int VAPI_register_mr(unsigned, struct region*, unsigned*, struct region*);
int VAPI_post_rr(unsigned, handle, struct request*);
int VAPI_post_sr(unsigned, handle, struct request*);
int VAPI_poll_cq(unsigned, handle, struct completion*);
const char* VAPI_strerror_sym(int);
const char* mtl_strerror_sym(int);
void MOSAL_user_lib_init(void);
int MPGA_print_pkt(unsigned char*);

enum { EMPTY_CQ = -213, SEND_WITH_IMMEDIATE = 3, RECEIVE = 7, RECEIVED = 6, UNSIGNALLED = 1 };

static void must(int result) {
  if (result == 0) return;
  puts(VAPI_strerror_sym(result));
  exit(1);
}

static unsigned hca;
static handle pd, cq, qp;

static void connect_to_self(void) {
  static unsigned masks[] = {0x39, 0x4203181, 0xC00E01}; /* to INIT, RTR and RTS */
  static struct qp_request request;
  static struct qp_attributes attributes;
  struct qp_reply reply;
  struct port port;

  request.send_cq = request.receive_cq = cq;
  request.cap.sends = request.cap.receives = request.cap.gather = request.cap.scatter = 1;
  request.send_signalling = 1;
  request.pd = pd;
  must(VAPI_create_qp(hca, &request, &qp, &reply));
  must(VAPI_query_hca_port_prop(hca, 1, &port));
  attributes.port = 1;
  attributes.mtu = port.mtu;
  attributes.peer_lid = port.lid;
  attributes.peer_qp = reply.number;
  attributes.timeout = 18;
  for (attributes.state = 1; attributes.state <= 3; attributes.state++) {
    must(VAPI_modify_qp(hca, qp, &attributes, &masks[attributes.state - 1], &reply.cap));
  }
}

int main(int argc, char** argv) {
  static char text[12] = "hello";
  static struct region region;
  static struct request request;
  struct entry entry;
  struct completion done;
  unsigned size, region_handle;
  int result;

  MOSAL_user_lib_init();
  if (argc > 1) return MPGA_print_pkt((unsigned char*)argv[1]);
  must(EVAPI_get_hca_hndl("InfiniHost0", &hca));
  must(VAPI_alloc_pd(hca, &pd));
  must(VAPI_create_cq(hca, 4, &cq, &size));
  connect_to_self();
  region.start = (unsigned long)text;
  region.size = sizeof(text);
  region.pd = pd;
  region.rights = 1;
  must(VAPI_register_mr(hca, &region, &region_handle, &region));

  entry.address = region.start + 6;
  entry.length = 6;
  entry.lkey = region.lkey;
  request.id = 42;
  request.opcode = RECEIVE;
  request.entries = &entry;
  request.count = 1;
  must(VAPI_post_rr(hca, qp, &request));
  entry.address = region.start;
  request.opcode = SEND_WITH_IMMEDIATE;
  request.signalling = UNSIGNALLED;
  request.immediate = 2004;
  must(VAPI_post_sr(hca, qp, &request));
  do result = VAPI_poll_cq(hca, cq, &done);
  while (result == EMPTY_CQ);
  must(result);
  printf("%s %lu %u %u %s\n", text + 6, done.id, done.length, done.immediate, mtl_strerror_sym(0));
  return done.status != 0 || done.opcode != RECEIVED || !done.has_immediate;
}
