#include "softhca/link.h"

#include <sys/socket.h>

#include <cstring>

namespace softhca {
namespace {

constexpr size_t kMaxFiles = std::tuple_size_v<decltype(Link::Received::files)>;

// A message with room for its descriptors.
struct Envelope {
  explicit Envelope(Message& message) : body{&message, sizeof message} {
    header.msg_iov = &body;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = sizeof control;
  }

  iovec body;
  msghdr header{};
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxFiles * sizeof(int))] = {};
};

}  // namespace

void Link::send(Message message, std::initializer_list<int> files) const {
  Envelope envelope(message);
  cmsghdr* const rights = CMSG_FIRSTHDR(&envelope.header);
  size_t bytes = 0;
  for (const int file : files) {
    if (file < 0) continue;
    memcpy(CMSG_DATA(rights) + bytes, &file, sizeof file);
    bytes += sizeof file;
  }
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(bytes);
  envelope.header.msg_controllen = bytes == 0 ? 0 : CMSG_SPACE(bytes);
  const base::CancellationDeferred deferred;
  if (sendmsg(socket(), &envelope.header, MSG_NOSIGNAL) < 0 && errno == ETOOMANYREFS) {
    base::log_error("softhca0 cannot pass descriptors to a peer; raise `ulimit -n`");
    if (message.kind == Message::kHello) shutdown(socket(), SHUT_RDWR);
  }
}

std::optional<Link::Received> Link::receive() const {
  Received received;
  Envelope envelope(received.message);
  const ssize_t length = recvmsg(socket(), &envelope.header, MSG_CMSG_CLOEXEC);
  if (length < 0 && errno == EAGAIN) return std::nullopt;
  require(length > 0, ECONNRESET);

  if (const cmsghdr* const rights = CMSG_FIRSTHDR(&envelope.header)) {
    for (size_t i = 0; i < kMaxFiles && CMSG_LEN((i + 1) * sizeof(int)) <= rights->cmsg_len; ++i) {
      int file = -1;
      memcpy(&file, CMSG_DATA(rights) + i * sizeof file, sizeof file);
      received.files[i] = base::UniqueFd(file);
    }
  }
  if (length != sizeof(Message) || received.message.version != kProtocolVersion) {
    base::log_error(
        "softhca0 refuses a peer that runs another build of this library (protocol %u, not %u); "
        "start all processes with the same installation",
        received.message.version, kProtocolVersion);
    send({});  // Tells the peer the same.
    throw Failure{EPROTO};
  }
  if (received.message.kind == Message::kHello && (envelope.header.msg_flags & MSG_CTRUNC) != 0) {
    errno = EMFILE;
    checked(-1, "take a peer's descriptors");
  }
  return received;
}

void Link::close_files() {
  socket_.reset();
  if (arena_) arena_->close_file();
}

}  // namespace softhca
