// Once its buffers are on shared pages, a small message costs no system call and no allocation,
// and so wakes no thread either.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "tests/faults/process.h"
#include "tests/support/hca.h"

namespace {
thread_local long allocations = 0;
}

void* operator new(std::size_t size) {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace tests {
namespace {

// From here on, any system call of this thread but the last kills the process.
void forbid_system_calls() {
  std::array<sock_filter, 4> filter = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "the kernel takes no seccomp filter");
}

TEST(SteadyState, ASmallMessageCostsNoSystemCallAndNoAllocation) {
  if (!shared_pages_expected()) GTEST_SKIP() << "no page can be shared here";
  in_child([] {
    Hca adapter;
    const auto pair = adapter.connected_pair({.send_depth = 50'000, .receive_depth = 50'000});
    const Region incoming = adapter.buffer(8);
    Send message{.entries = adapter.buffer(8).all(), .signalled = false};
    Receive room{.entries = incoming.all()};
    VAPI_sr_desc_t send = message.descriptor();
    VAPI_rr_desc_t receive = room.descriptor();
    const auto exchange = [&](int count) {
      for (VAPI_wc_desc_t completion; count > 0; --count) {
        must(VAPI_post_rr(adapter.hca, pair.second.handle, &receive));
        must(VAPI_post_sr(adapter.hca, pair.first.handle, &send));
        must(VAPI_poll_cq(adapter.hca, pair.second.receive_cq.handle, &completion));
      }
    };
    ASSERT_TRUE(eventually([&] {
      exchange(10'000);
      return is_in_shared_pages(reinterpret_cast<void*>(receive.sg_lst_p->addr));
    }));
    exchange(100'000);

    forbid_system_calls();
    allocations = 0;
    exchange(200'000);
    _exit(allocations == 0 ? 0 : 1);
  });
}

}  // namespace
}  // namespace tests
