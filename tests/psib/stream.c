/* Usage: stream send|rdma MESSAGES
 * Two processes stream that many messages in all, both ways over three psib connections, and check
 * every payload. VAPI_TEST_FULL=1 makes it a million, however few were asked for. */
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/psib/psib.h"

#define CONNECTIONS 3
#define LONGEST 724
#define OFFSETS 4099

struct stream {
  struct connection connection;
  unsigned long sent, received;
};

static struct stream streams[CONNECTIONS];
static char noise[OFFSETS + LONGEST];
static int other; /* a socket to the other process */

/* A message is a piece of the noise that depends on its stream and its number. */
static const char* payload_of(const struct stream* stream, unsigned long number) {
  return noise + (number * 31 + (stream - streams) * 1000) % OFFSETS;
}

static int length_of(unsigned long number) { return 1 + number * 37 % (number % 2 ? LONGEST : 64); }

static void exchange(const void* mine, void* theirs, ssize_t size) {
  if (send(other, mine, size, MSG_NOSIGNAL) != size || recv(other, theirs, size, 0) != size)
    psib_fail("the other process", "it has gone");
}

static void meet(void) {
  char token = 0;
  exchange(&token, &token, 1);
}

static void idle(void) {
  static unsigned calls;
  char token;

  sched_yield();
  if (++calls % 1024 == 0 && recv(other, &token, 1, MSG_PEEK | MSG_DONTWAIT) == 0)
    psib_fail("the other process", "it has gone");
}

/* Checks what has come, and says how many messages that was. */
static int receive_all(struct stream* stream) {
  const char* payload;
  int length, count;

  for (count = 0; (length = psib_recvlook(&stream->connection, &payload)) >= 0; count++) {
    if (length > 0) {
      const unsigned long number = stream->received++;
      if (length != length_of(number) || memcmp(payload, payload_of(stream, number), length) != 0)
        psib_fail("message", "wrong payload");
    }
    psib_recvdone(&stream->connection);
  }
  return count;
}

static void run_streams(unsigned long each) {
  struct stream* stream;
  int finished, moved;

  do {
    finished = moved = 0;
    for (stream = streams; stream < streams + CONNECTIONS; stream++) {
      /* The last stream answers only at the end, so its credits return in empty messages. */
      const bool waits = stream == streams + CONNECTIONS - 1 && stream->received < each &&
                         stream->connection.self.qp_num < stream->connection.peer.qp_num;
      moved += receive_all(stream);
      while (!waits && stream->sent < each &&
             psib_send(&stream->connection, payload_of(stream, stream->sent),
                       length_of(stream->sent))) {
        stream->sent++;
        moved++;
      }
      psib_return_credits(&stream->connection);
      finished += stream->sent == each && stream->received == each;
    }
    if (!moved) idle();
  } while (finished < CONNECTIONS);
}

static void run_one_side(bool by_rdma, unsigned long each) {
  struct stream* stream;
  unsigned long posted;

  psib_open();
  for (stream = streams; stream < streams + CONNECTIONS; stream++) {
    struct connection* connection = &stream->connection;
    connection->by_rdma = by_rdma;
    connection->signals_sends = stream != streams;
    psib_create(connection);
    exchange(&connection->self, &connection->peer, sizeof(connection->peer));
    psib_connect(connection);
  }
  meet();
  run_streams(each);

  /* Empty messages may still be on their way to rings that are about to be freed. */
  for (stream = streams; stream < streams + CONNECTIONS; stream++) {
    exchange(&stream->connection.out.used, &posted, sizeof(posted));
    while (stream->connection.in.used < posted) {
      if (!receive_all(stream)) idle();
    }
    if (stream->received != each) psib_fail("message", "more came than were sent");
  }
  meet();
  for (stream = streams; stream < streams + CONNECTIONS; stream++)
    psib_destroy(&stream->connection);
  psib_close();
}

int main(int argc, char** argv) {
  const char* full = getenv("VAPI_TEST_FULL");
  unsigned long messages, each;
  unsigned seed = 1, i;
  int ends[2], status;
  pid_t child;

  if (argc != 3 || (strcmp(argv[1], "send") != 0 && strcmp(argv[1], "rdma") != 0))
    psib_fail("usage", "stream send|rdma MESSAGES");
  messages = full && strcmp(full, "1") == 0 ? 1000000 : strtoul(argv[2], NULL, 10);
  each = messages / (2 * CONNECTIONS) + 1;
  for (i = 0; i < sizeof(noise); i++) noise[i] = (char)rand_r(&seed);

  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) psib_fail("socketpair", strerror(errno));
  child = fork();
  if (child < 0) psib_fail("fork", strerror(errno));
  other = ends[child == 0];
  close(ends[child != 0]);
  run_one_side(strcmp(argv[1], "rdma") == 0, each);
  if (child == 0) return 0;
  if (waitpid(child, &status, 0) != child || status != 0)
    psib_fail("the other process", "it failed");
  printf("%lu messages checked\n", each * 2 * CONNECTIONS);
  return 0;
}
