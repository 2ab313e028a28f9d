#include "softhca/directory.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <string_view>

#include "softhca/arena.h"
#include "softhca/failure.h"
#include "softhca/layout.h"
#include "softhca/proc_file.h"

namespace softhca::directory {
namespace {

std::string user_prefix() { return "softhca." + std::to_string(geteuid()) + "."; }
std::string slot_topic(uint32_t slot) { return "node." + std::to_string(slot) + "."; }

base::UniqueFd new_socket() {
  return base::UniqueFd(
      checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "open a socket"));
}

// Calls bind or connect with the abstract address of a name.
int with_address(decltype(&connect) call, int socket, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const size_t length =
      (user_prefix() + name).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + length);
}

base::UniqueFd dial_any(const std::set<std::string>& names) {
  for (const std::string& name : names) {
    base::UniqueFd socket = new_socket();
    if (with_address(connect, socket.get(), name) == 0 && is_same_user(socket.get())) return socket;
  }
  return {};
}

ucred credentials(int socket) {
  ucred other{.pid = 0, .uid = static_cast<uid_t>(-1), .gid = 0};
  socklen_t size = sizeof other;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &size);
  return other;
}

// A listing can miss a name while other sockets come and go, so a "no" is asked twice.
base::UniqueFd dial_except(uint32_t slot, const std::string& own_name) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    std::set<std::string> names = list(slot_topic(slot));
    names.erase(own_name);
    if (base::UniqueFd socket = dial_any(names)) return socket;
  }
  return {};
}

// The kernel reports every user that our namespace does not map under one number. If that is ours,
// strangers would pass for us.
bool user_is_unmistakable() {
  std::string_view line;
  ProcFile unmapped("/proc/sys/kernel/overflowuid");
  if ((unmapped.next(line) ? line : "65534") != std::to_string(geteuid())) return true;
  ProcFile map("/proc/self/uid_map");
  return map.next(line) ? line.ends_with(" 4294967295") : map.fd() < 0 && errno == ENOENT;
}

}  // namespace

Notice::Notice(const std::string& topic)
    : name(topic + std::to_string(random_number())), socket(new_socket()) {
  checked(with_address(bind, socket.get(), name), "name a socket");
}

std::set<std::string> list(const std::string& topic) {
  const std::string prefix = " @" + user_prefix();
  const std::string wanted = prefix + topic;
  std::set<std::string> names;
  ProcFile sockets("/proc/thread-self/net/unix");
  checked(sockets.fd(), "read /proc/net/unix");
  for (std::string_view line; sockets.next(line);) {
    const size_t at = line.find(wanted);
    if (at != std::string_view::npos) names.emplace(line.substr(at + prefix.size()));
  }
  return names;
}

// Two processes that want one slot both listen before they look, so at least one sees the other.
Listener claim_slot() {
  if (!user_is_unmistakable()) {
    base::log_error(
        "softhca0 cannot tell user %u from strangers in this user namespace; run as another",
        geteuid());
    throw Failure{EPERM};
  }
  constexpr uint32_t kUsable = kSlots - 2;
  const uint32_t first = random_number() % kUsable;
  const std::set<std::string> known = list("node.");
  for (const bool even_if_named : {false, true}) {
    for (uint32_t i = 0; i < kUsable; ++i) {
      const uint32_t slot = 1 + (first + i) % kUsable;
      const std::string topic = slot_topic(slot);
      const auto next = known.lower_bound(topic);
      if (even_if_named != (next != known.end() && next->starts_with(topic))) continue;
      Notice notice(topic);
      checked(listen(notice.socket.get(), SOMAXCONN), "listen on a socket");
      if (!dial_except(slot, notice.name)) return {slot, std::move(notice)};
    }
  }
  base::log_error("softhca0 serves at most %u processes of one user", kUsable);
  throw Failure{ENOMEM};
}

base::UniqueFd dial(uint32_t slot) { return dial_except(slot, ""); }

bool is_same_user(int socket) { return credentials(socket).uid == geteuid(); }

pid_t process_of(int socket) { return credentials(socket).pid; }

uint64_t fabric_id() {
  ProcFile boot("/proc/sys/kernel/random/boot_id");
  std::string_view boot_id;
  boot.next(boot_id);
  // Abstract names belong to a network namespace.
  struct stat network {};
  stat("/proc/thread-self/ns/net", &network);
  return std::hash<std::string>()(user_prefix() + std::string(boot_id) +
                                  std::to_string(network.st_ino));
}

}  // namespace softhca::directory
