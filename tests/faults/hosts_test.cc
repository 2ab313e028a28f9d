// Hosts as people really have them. The embedded device works there, or says why it cannot.
//
// Every test changes only its own child processes, and namespaces that those have made.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <atomic>
#include <fstream>

#include "tests/faults/conversation.h"
#include "tests/faults/process.h"

namespace {

// Every message between processes starts with the version of the protocol. Shifting it on the way
// out and back on the way in makes a process another build, to itself as to its peers.
std::atomic<std::uint32_t> versions_ahead = 0;

std::uint32_t& version_in(const msghdr* message) {
  return *static_cast<std::uint32_t*>(message->msg_iov->iov_base);
}

}  // namespace

extern "C" {

ssize_t __real_sendmsg(int socket, const msghdr* message, int flags);
ssize_t __wrap_sendmsg(int socket, const msghdr* message, int flags) {
  version_in(message) += versions_ahead;
  return __real_sendmsg(socket, message, flags);
}

ssize_t __real_recvmsg(int socket, msghdr* message, int flags);
ssize_t __wrap_recvmsg(int socket, msghdr* message, int flags) {
  const ssize_t length = __real_recvmsg(socket, message, flags);
  if (length > 0) version_in(message) -= versions_ahead;
  return length;
}

}  // extern "C"

namespace tests {
namespace {

using testing::HasSubstr;
using Step = std::function<bool()>;

constexpr uid_t kUser = 54321;
constexpr uid_t kStranger = 54322;

// Takes over standard error.
class Diagnostics {
 public:
  Diagnostics() {
    require(pipe2(ends_, O_NONBLOCK) == 0 && dup2(ends_[1], STDERR_FILENO) >= 0, "no pipe");
  }
  const std::string& text() {
    for (char next = 0; read(ends_[0], &next, 1) == 1;) text_ += next;
    return text_;
  }

 private:
  int ends_[2];
  std::string text_;
};

bool unchanged() { return true; }

bool write_file(const char* path, const std::string& text) {
  return (std::ofstream(path) << text << std::flush).good();
}

// As if the user had started the program: changing identity makes a process undumpable.
bool become(uid_t user) { return setuid(user) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0; }
bool drop_root() { return geteuid() != 0 || become(kUser); }

bool enter_user_namespace(uid_t as, int other_namespaces = 0) {
  const std::string map = std::to_string(as) + " " + std::to_string(geteuid()) + " 1";
  return unshare(CLONE_NEWUSER | other_namespaces) == 0 && write_file("/proc/self/uid_map", map);
}

Step in_new(int namespaces) {
  return [=] { return enter_user_namespace(geteuid(), namespaces); };
}

Step refusing(long call) {
  return [=] { return refuse_system_calls({call}), true; };
}

Step limiting(int resource, rlim_t value) {
  const rlimit limit{value, value};
  return [=] { return setrlimit(resource, &limit) == 0; };
}

// Runs `body` in two processes. Both have taken the first step, and only one the second.
void on_both_ends(const Step& both, const Step& one,
                  const std::function<void(const Channel&)>& body) {
  if (!is_possible([&] { return both() && one(); })) {
    GTEST_SKIP() << "this needs root, or a namespace that this user may not make";
  }
  in_child([&] {
    ASSERT_TRUE(both());
    Peer peer([&](const Channel& parent) {
      ASSERT_TRUE(one());
      in_child([&] { body(parent); });  // A new PID namespace begins with the next child.
    });
    body(peer);
    EXPECT_TRUE(peer.succeeds());
  });
}

void expect_to_work(const Step& both, const Step& one = unchanged) {
  on_both_ends(both, one, [](const Channel& other) {
    Hca side;
    converse(side, other);
  });
}

void expect_no_connection(const Step& both, const Step& one, const char* reason) {
  on_both_ends(both, one, [=](const Channel& other) {
    Diagnostics diagnostics;
    Hca side;
    const Qp qp = side.create_qp();
    must(qp.move_to(VAPI_INIT));
    EXPECT_NE(qp.move_to(VAPI_RTR, other.exchange(qp.address)), VAPI_OK);
    EXPECT_THAT(diagnostics.text(), HasSubstr(reason));
    other.meet();
    converse_alone(side);
  });
}

void expect_no_adapter(const Step& step, const char* reason) {
  on_both_ends(step, unchanged, [=](const Channel&) {
    Diagnostics diagnostics;
    const Holdings before = Holdings::now();
    VAPI_hca_hndl_t hca;
    ASSERT_NE(EVAPI_get_hca_hndl(first_hca_name, &hca), VAPI_OK);
    EXPECT_THAT(diagnostics.text(), HasSubstr(reason));
    expect_return_to(before);
  });
}

TEST(Hosts, AnOrdinaryUserNeedsNoLockedMemory) {
  expect_to_work([] { return drop_root() && limiting(RLIMIT_MEMLOCK, 0)(); });
}

TEST(Hosts, BothEndsMayShareOneProcessor) {
  expect_to_work([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one) == 0;
  });
}

TEST(Hosts, AFilterMayRefuseEitherDirectionOfKernelCopy) {
  expect_to_work(refusing(SYS_process_vm_writev));
  expect_to_work(unchanged, refusing(SYS_process_vm_readv));
}

TEST(Hosts, AFilterThatRefusesWhatIsEssentialIsNamed) {
  expect_no_adapter(refusing(SYS_membarrier), "membarrier");
  expect_no_adapter(refusing(SYS_memfd_create), "shared memory");
}

TEST(Hosts, YamaMayForbidTracing) {
  int scope = 0;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope;
  if (scope == 0) GTEST_SKIP() << "Yama is absent or off; scripts/guest has it";
  expect_to_work(drop_root);
}

TEST(Hosts, DevShmMayBeTinyAndReadOnly) {
  expect_to_work([] {
    return in_new(CLONE_NEWNS)() && mount("tmpfs", "/dev/shm", "tmpfs", MS_RDONLY, "size=4k") == 0;
  });
}

TEST(Hosts, AFileSizeLimitOnlyKeepsPagesFromBeingShared) {
  on_both_ends(limiting(RLIMIT_FSIZE, 4 << 20), unchanged, [](const Channel& other) {
    Hca side;
    EXPECT_FALSE(converse(side, other));
  });
}

TEST(Hosts, AFileSizeLimitThatIsTooSmallIsNamed) {
  expect_no_adapter(limiting(RLIMIT_FSIZE, 32 << 10), "ulimit -f");
}

TEST(Hosts, ALimitOnThreadsIsNamed) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs threads of its own";
  if (!is_possible(drop_root)) GTEST_SKIP() << "root is exempt, and cannot become another user";
  in_child([] {
    ASSERT_TRUE(drop_root() && limiting(RLIMIT_NPROC, 0)());
    Diagnostics diagnostics;
    VAPI_hca_hndl_t hca;
    ASSERT_NE(EVAPI_get_hca_hndl(first_hca_name, &hca), VAPI_OK);
    EXPECT_THAT(diagnostics.text(), HasSubstr("ulimit -u"));
  });
}

TEST(Hosts, OneEndMayHaveItsOwnUserAndPidNamespaces) {
  expect_to_work(unchanged, in_new(0));
  expect_to_work(unchanged, in_new(CLONE_NEWPID));
}

TEST(Hosts, AnotherNetworkNamespaceIsAnotherFabric) {
  expect_no_connection(unchanged, in_new(CLONE_NEWNET), "network namespace");
}

TEST(Hosts, AnotherUserIsAnotherFabric) {
  expect_no_connection(
      unchanged, [] { return become(kStranger); }, "one user's");
  expect_no_connection(
      unchanged, [] { return enter_user_namespace(kStranger); }, "one user's");
}

// The kernel gives every user that a namespace does not map the same number.
TEST(Hosts, AUserWhoCannotBeToldFromStrangersIsRefused) {
  expect_no_adapter([] { return unshare(CLONE_NEWUSER) == 0; }, "user namespace");
}

TEST(Hosts, APeerThatIsNotDumpableIsNamed) {
  expect_no_connection([] { return drop_root() && prctl(PR_SET_DUMPABLE, 0) == 0; }, unchanged,
                       "PR_SET_DUMPABLE");
}

TEST(Hosts, TwoBuildsRefuseEachOtherClearly) {
  expect_no_connection(
      unchanged, [] { return ++versions_ahead != 0; }, "another build");
}

// Calls bind or connect with an abstract name.
base::UniqueFd socket_at(decltype(&connect) call, const std::string& name) {
  base::UniqueFd socket(::socket(AF_UNIX, SOCK_SEQPACKET, 0));
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const socklen_t size =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(&address.sun_path[1], name.size());
  require(call(socket.get(), reinterpret_cast<sockaddr*>(&address), size) == 0, name.c_str());
  return socket;
}

void expect_nothing_from(int socket) {
  char byte = 0;
  EXPECT_EQ(recv(socket, &byte, 1, 0), 0) << "a stranger was sent something";
}

// Holds a name like the user's for every slot, and then calls at the user's real ones.
void impersonate(const Channel& parent) {
  const std::string prefix = "softhca." + std::to_string(kUser) + ".node.";
  ASSERT_TRUE(limiting(RLIMIT_NOFILE, 2048)() && become(kStranger));
  std::vector<base::UniqueFd> names;
  for (int slot = 0; slot < 1024; ++slot) {
    names.push_back(socket_at(bind, prefix + std::to_string(slot) + ".0"));
    listen(names.back().get(), 16);
    fcntl(names.back().get(), F_SETFL, O_NONBLOCK);
  }
  parent.meet();
  parent.meet();
  int calls_taken = 0;
  for (const base::UniqueFd& name : names) {
    for (; const base::UniqueFd call{accept(name.get(), nullptr, nullptr)}; ++calls_taken) {
      expect_nothing_from(call.get());
    }
  }
  EXPECT_GT(calls_taken, 0) << "the names no longer look like the device's";
  names.clear();

  int calls_made = 0;
  std::ifstream sockets("/proc/net/unix");
  for (std::string word; sockets >> word;) {
    if (!word.starts_with("@" + prefix)) continue;
    expect_nothing_from(socket_at(connect, word.substr(1)).get());
    if (++calls_made == 2) break;
  }
  EXPECT_GT(calls_made, 0);
  parent.meet();
}

TEST(Hosts, AStrangerCanNeitherTakeOurNamesNorConnect) {
  if (!is_possible([] { return unshare(CLONE_NEWNET) == 0 && become(kUser); })) {
    GTEST_SKIP() << "this needs root, to be two users in a network namespace of their own";
  }
  in_child([] {
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    Peer stranger(impersonate);
    stranger.meet();
    ASSERT_TRUE(become(kUser));
    Peer peer([](const Channel& parent) {
      Hca side;
      converse(side, parent);
    });
    Hca side;
    converse(side, peer);
    EXPECT_TRUE(peer.succeeds());
    stranger.meet();
    stranger.meet();
    EXPECT_TRUE(stranger.succeeds());
    converse_alone(side);
  });
}

TEST(Hosts, ACallerIsServedOnceThereAreDescriptorsAgain) {
  if (kSanitized) GTEST_SKIP() << "UBSan needs a free descriptor to check a pointer";
  Peer peer([](const Channel& parent) {
    Hca side;
    const Qp qp = side.create_qp({.transport = VAPI_TS_UD});
    qp.connect();
    must(qp.receive({.entries = side.buffer(VAPI_GRH_LEN).all()}));
    Diagnostics diagnostics;
    rlimit usual{};
    getrlimit(RLIMIT_NOFILE, &usual);
    const rlimit none{1, usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
    parent.send(qp.address);
    const bool named =
        eventually([&] { return diagnostics.text().find("ulimit -n") != std::string::npos; });
    setrlimit(RLIMIT_NOFILE, &usual);
    EXPECT_TRUE(named);
    qp.receive_cq.expect(0);
  });
  Hca side;
  const Qp qp = side.create_qp({.transport = VAPI_TS_UD});
  qp.connect();
  EXPECT_EQ(perform(qp, {.to = side.destination(peer.receive<Address>())}), VAPI_SUCCESS);
  EXPECT_TRUE(peer.succeeds());
}

}  // namespace
}  // namespace tests
