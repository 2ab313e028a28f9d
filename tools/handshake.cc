#include "tools/handshake.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <random>

#include "base/unique_fd.h"

namespace tools {
namespace {

using base::UniqueFd;

constexpr char kDone[] = "done";

std::string encode(const Endpoint& endpoint) {
  std::string text =
      absl::StrFormat("%04x:%06x:%06x", endpoint.lid, endpoint.qp_number, endpoint.psn);
  if (endpoint.gid)
    text += ':' + absl::BytesToHexString(std::string(endpoint.gid->begin(), endpoint.gid->end()));
  return text + '\0';
}

// `model` is our own message, whose shape the peer's must have.
Endpoint decode(const std::string& text, const std::string& model) {
  const auto same_kind = [](char a, char b) {
    return absl::ascii_isxdigit(b) ? absl::ascii_isxdigit(a) : a == b;
  };
  if (!std::ranges::equal(text, model, same_kind)) {
    fail("the peer sent \"%s\" for an address; is it the same kind of ping-pong?",
         absl::CHexEscape(text));
  }
  const std::vector<std::string> fields = absl::StrSplit(text.c_str(), ':');
  const auto number = [&](int field) -> std::uint32_t {
    return std::stoul(fields[field], nullptr, 16);
  };
  Endpoint endpoint{static_cast<std::uint16_t>(number(0)), number(1), number(2), std::nullopt};
  if (fields.size() > 3)
    std::ranges::copy(absl::HexStringToBytes(fields[3]), endpoint.gid.emplace().begin());
  return endpoint;
}

void print(const char* label, const Endpoint& endpoint) {
  absl::PrintF("  %-15s LID 0x%04x, QPN 0x%06x, PSN 0x%06x", label, endpoint.lid,
               endpoint.qp_number, endpoint.psn);
  char text[INET6_ADDRSTRLEN];
  if (endpoint.gid)
    absl::PrintF(", GID %s", inet_ntop(AF_INET6, endpoint.gid->data(), text, sizeof text));
  absl::PrintF("\n");
}

template <typename Value>
void set_option(const UniqueFd& socket, int level, int name, Value value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

// The first socket, for the server's addresses, on which `use` succeeds.
UniqueFd open_socket(const PingPongOptions& options, const char* purpose,
                     const std::function<bool(const UniqueFd&, const addrinfo&)>& use) {
  addrinfo hints{};
  hints.ai_flags = AI_PASSIVE;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(options.is_client() ? options.server.c_str() : nullptr,
                                    std::to_string(options.tcp_port).c_str(), &hints, &first)) {
    fail("cannot find the host \"%s\": %s", options.server, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> list(first, freeaddrinfo);

  // A server's IPv6 socket takes IPv4 clients too, so that comes first.
  int error = 0;
  for (const bool ipv6 : {!options.is_client(), options.is_client()}) {
    for (const addrinfo* address = first; address != nullptr; address = address->ai_next) {
      if ((address->ai_family == AF_INET6) != ipv6) continue;
      UniqueFd opened(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
      if (opened && use(opened, *address)) return opened;
      if (opened || error == 0) error = errno == EINPROGRESS ? ETIMEDOUT : errno;
    }
  }
  fail("cannot %s port %d: %s", purpose, options.tcp_port, strerror(error));
}

UniqueFd connect_to_server(const PingPongOptions& options) {
  const std::string purpose = "reach a server at " + options.server + ",";
  return open_socket(
      options, purpose.c_str(), [&](const UniqueFd& socket, const addrinfo& address) {
        set_option(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{options.timeout_seconds, 0});
        return connect(socket.get(), address.ai_addr, address.ai_addrlen) == 0;
      });
}

UniqueFd accept_client(const PingPongOptions& options) {
  const UniqueFd listener =
      open_socket(options, "listen on", [](const UniqueFd& socket, const addrinfo& address) {
        set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
        if (address.ai_family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
        return bind(socket.get(), address.ai_addr, address.ai_addrlen) == 0 &&
               listen(socket.get(), 1) == 0;
      });
  UniqueFd client(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!client) fail("cannot accept a client: %s", strerror(errno));
  return client;
}

void send_text(const UniqueFd& socket, const std::string& text) {
  if (send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL) != std::ssize(text)) {
    fail("the peer has gone during the handshake: %s", strerror(errno));
  }
}

// Up to and with a NUL, or else `most` bytes.
std::string receive_text(const UniqueFd& socket, std::size_t most) {
  std::string text;
  while (text.size() < most && !text.ends_with('\0')) {
    char byte = 0;
    const ssize_t count = recv(socket.get(), &byte, 1, 0);
    if (count < 0 && errno == EINTR) continue;  // After a stop: a timeout prevents the restart.
    if (count < 0 && errno == EAGAIN) fail("the peer is silent during the handshake");
    if (count <= 0) fail("the peer has gone during the handshake; see what it printed");
    text += byte;
  }
  return text;
}

}  // namespace

Endpoint Endpoint::make(std::uint16_t lid, std::uint32_t qp_number) {
  return {lid, qp_number, std::random_device()() & 0xFF'FFFF, std::nullopt};
}

void shake_hands(const PingPongOptions& options, const Endpoint& local,
                 const std::function<void(const Endpoint& remote)>& connect) {
  print("local address:", local);
  const UniqueFd socket = options.is_client() ? connect_to_server(options) : accept_client(options);
  set_option(socket, SOL_SOCKET, SO_RCVTIMEO, timeval{options.timeout_seconds, 0});

  const std::string ours = encode(local);
  if (options.is_client()) send_text(socket, ours);
  const Endpoint remote = decode(receive_text(socket, ours.size()), ours);
  print("remote address:", remote);
  connect(remote);
  if (options.is_client()) {
    send_text(socket, {kDone, sizeof kDone});
  } else {
    send_text(socket, ours);
    receive_text(socket, sizeof kDone);
  }
}

}  // namespace tools
