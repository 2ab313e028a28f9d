// Registration caches take over free and munmap, and deregister memory from inside them. Here each
// free or munmap does, whichever thread of the program or the library calls it.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "tests/support/events.h"
#include "tests/support/hca.h"

extern "C" void __libc_free(void* block);

namespace {

VAPI_hca_hndl_t cache_hca;
std::array<VAPI_mr_hndl_t, 4000> cache;
std::atomic<int> cached = 0;
std::atomic<int> failures = 0;

void evict_one() {
  static thread_local bool inside = false;
  if (inside || cached <= 0) return;
  inside = true;
  const int last = --cached;
  if (last >= 0 && VAPI_deregister_mr(cache_hca, cache[last]) != VAPI_OK) ++failures;
  inside = false;
}

}  // namespace

extern "C" void free(void* block) noexcept {
  if (block != nullptr) evict_one();
  __libc_free(block);
}

extern "C" int munmap(void* start, std::size_t size) noexcept {
  evict_one();
  return static_cast<int>(syscall(SYS_munmap, start, size));
}

namespace tests {
namespace {

// Makes, uses and destroys one of everything.
void work() {
  Hca side;
  const auto [a, b] = side.connected_pair({.send_depth = 50000, .receive_depth = 50000});
  const Region from = side.filled_buffer(65536, 1), to = side.buffer(65536);
  for (int i = 0; i < 50; ++i) {  // Often enough for the embedded device to share the pages.
    VAPI_sg_lst_entry_t entry = from.entry(0, 65536);
    VAPI_sr_desc_t write = Send{.opcode = VAPI_RDMA_WRITE, .remote = to.remote()}.descriptor();
    write.sg_lst_p = &entry;
    write.sg_lst_len = 1;
    must(VAPI_post_sr(side.hca, a.handle, &write));
    a.send_cq.expect(0);
    deliver(b, a);
  }
  EXPECT_TRUE(to.holds(1, 65536));

  side.set_handler(a.send_cq, EVAPI_POLL_CQ_UNBLOCK_HANDLER);
  must(a.move_to(VAPI_SQD));
  for (int i = 0; i < 100; ++i) must(a.send());
  must(a.move_to(VAPI_ERR));
  VAPI_wc_desc_t flushed;
  must(EVAPI_poll_cq_block(side.hca, a.send_cq.handle, 0, &flushed));
  must(a.move_to(VAPI_RESET));

  const auto [c, d] = side.connected_pair({.transport = VAPI_TS_UD});
  deliver(c, d, {.to = side.destination(d.address)}, to.all());
  if (!side.refuses_srq()) must(side.create_qp({.srq = side.create_srq(16)}).move_to(VAPI_INIT));
}

using MemoryHabit = VapiTest;

TEST_F(MemoryHabit, DeregistersFromInsideFreeAndMunmap) {
  cache_hca = hca;
  const VAPI_mr_t request = region_request(memory(64));
  for (VAPI_mr_hndl_t& handle : cache) handle = register_region(request).handle;
  cached = cache.size();
  work();
  const int left = cached.exchange(0);
  EXPECT_GT(left, 0) << "the cache ran out, so some calls went unchecked";
  EXPECT_LT(left, static_cast<int>(cache.size()));
  EXPECT_EQ(failures, 0);
}

}  // namespace
}  // namespace tests
