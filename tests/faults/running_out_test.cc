// One of everything is made, used and destroyed, while each allocation, each verbs call and each
// descriptor fails in its turn. A call that fails must say so, leak nothing and work the next time.
#include <sys/resource.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "absl/cleanup/cleanup.h"
#include "tests/faults/process.h"
#include "tests/support/hca.h"
#include "tests/support/peer.h"
#include "verbs_backend/port/devices.h"

namespace {

enum class Scarce { kOneAllocation, kAllMemory, kOneVerb, kDescriptors };

// Plain data, since operator new uses it.
struct {
  Scarce scarce = Scarce::kOneAllocation;
  std::atomic<long> successes_left = -1;  // Negative when nothing is to fail.
  std::atomic<bool> struck = false;
  std::atomic<long> live_blocks = 0;
} plan;

bool strikes(bool is_allocation) {
  if (plan.successes_left < 0 || is_allocation == (plan.scarce == Scarce::kOneVerb)) return false;
  if (plan.successes_left-- != 0) return false;
  if (plan.scarce == Scarce::kAllMemory) plan.successes_left = 0;
  plan.struck = true;
  return true;
}

// Stands in for one verbs function. `Place` only tells apart those of the same type.
template <auto Place, typename Result, typename... Arguments>
void make_fallible(Result (*&function)(Arguments...)) {
  static Result (*const real)(Arguments...) = function;
  function = [](Arguments... arguments) -> Result {
    if (!strikes(false)) return real(arguments...);
    errno = ENOMEM;
    if constexpr (std::is_pointer_v<Result>) {
      return nullptr;
    } else {
      return ENOMEM;
    }
  };
}

template <auto... Members, typename Table>
void make_all_fallible(Table& table) {
  (make_fallible<Members>(table.*Members), ...);
}

void* allocate(std::size_t size, std::size_t alignment) {
  void* block = nullptr;
  if (strikes(true) || posix_memalign(&block, alignment, size) != 0) throw std::bad_alloc();
  ++plan.live_blocks;
  return block;
}

}  // namespace

void* operator new(std::size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* block) noexcept {
  plan.live_blocks -= block != nullptr;
  std::free(block);
}
void operator delete(void* block, std::size_t) noexcept { operator delete(block); }
void operator delete(void* block, std::align_val_t) noexcept { operator delete(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept {
  operator delete(block);
}

// The linker puts this in the place of verbs_backend::api_of.
#define API_OF "_ZN13verbs_backend6api_ofERKNS_10PortChoiceE"
using verbs_backend::PortChoice;
using verbs_backend::VerbsApi;
const VerbsApi& real_api_of(const PortChoice& choice) asm("__real_" API_OF);
const VerbsApi& fallible_api_of(const PortChoice& choice) asm("__wrap_" API_OF);

const VerbsApi& fallible_api_of(const PortChoice& choice) {
  using Api = VerbsApi;
  using Ops = ibv_context_ops;
  static const auto query_device = real_api_of(choice).query_device;
  static Api api;
  api = real_api_of(choice);
  // This is the first call on a new context, and so the moment to reach its operations.
  api.query_device = [](ibv_context* context, ibv_device_attr* attr) {
    make_all_fallible<&Ops::post_send, &Ops::post_recv, &Ops::post_srq_recv, &Ops::req_notify_cq,
                      &Ops::alloc_mw, &Ops::bind_mw>(context->ops);
    return query_device(context, attr);
  };
  make_all_fallible<&Api::query_device, &Api::query_port, &Api::alloc_pd, &Api::reg_mr_iova2,
                    &Api::create_comp_channel, &Api::create_cq, &Api::create_srq, &Api::modify_srq,
                    &Api::query_srq, &Api::create_qp, &Api::modify_qp, &Api::query_qp,
                    &Api::create_ah, &Api::attach_mcast, &Api::detach_mcast>(api);
  return api;
}

namespace tests {
namespace {

rlimit usual_descriptors;

void end_shortage() {
  plan.successes_left = -1;
  setrlimit(RLIMIT_NOFILE, &usual_descriptors);
}

// Nothing between these calls may allocate, so the fixtures' conveniences are not used here.
#define CALL(call) retry(#call, [&] { return call; })

template <typename Call>
void retry(const char* text, Call call) {
  const VAPI_ret_t result = call();
  if (result == VAPI_OK) return;
  end_shortage();
  EXPECT_TRUE(plan.struck) << text;
  EXPECT_TRUE(result == VAPI_EAGAIN || result == VAPI_ENOMEM)
      << text << " gave " << VAPI_strerror_sym(result);
  const VAPI_ret_t again = call();
  EXPECT_OK(again) << text;
  must(again);
}

class Tour {
 public:
  Tour() {
    CALL(EVAPI_get_hca_hndl(first_hca_name, &hca_));
    CALL(VAPI_query_hca_port_prop(hca_, 1, &port_));
    CALL(VAPI_alloc_pd(hca_, &pd_));
    CALL(VAPI_create_cq(hca_, 64, &cq_, &word_));
    VAPI_mr_t request{VAPI_MR, 0, 0, address_of(bytes_), sizeof bytes_, pd_, kEveryRegionRight, 0,
                      nullptr, 0};
    CALL(VAPI_register_mr(hca_, &request, &region_, &keys_));
    CALL(VAPI_reregister_mr(hca_, region_, VAPI_MR_CHANGE_ACL, &request, &region_, &keys_));

    EVAPI_async_handler_hndl_t on_event;
    EVAPI_compl_handler_hndl_t on_cq;
    CALL(EVAPI_set_async_event_handler(
        hca_, [](auto...) {}, nullptr, &on_event));
    CALL(EVAPI_set_comp_eventh(
        hca_, cq_, [](auto...) {}, nullptr, &on_cq));
    CALL(VAPI_req_comp_notif(hca_, cq_, VAPI_NEXT_COMP));
    use_connection();
    CALL(EVAPI_clear_comp_eventh(hca_, on_cq));
    CALL(EVAPI_set_comp_eventh(hca_, cq_, EVAPI_POLL_CQ_UNBLOCK_HANDLER, nullptr, &on_cq));
    use_datagrams();

    CALL(EVAPI_clear_comp_eventh(hca_, on_cq));
    CALL(EVAPI_clear_async_event_handler(hca_, on_event));
    CALL(VAPI_deregister_mr(hca_, region_));
    CALL(VAPI_destroy_cq(hca_, cq_));
    CALL(VAPI_dealloc_pd(hca_, pd_));
    CALL(EVAPI_release_hca_hndl(hca_));
  }

 private:
  // A QP that is connected to itself, and deeper than the device's.
  Qp make_qp(VAPI_ts_type_t transport, VAPI_srq_hndl_t srq) {
    VAPI_qp_init_attr_t request{
        cq_, cq_, {20'000, 16, 1, 1, 0}, 0, VAPI_SIGNAL_ALL_WR, VAPI_SIGNAL_ALL_WR, pd_, transport};
    VAPI_qp_init_attr_ext_t extension{srq};
    VAPI_qp_prop_t granted;
    Qp qp{hca_, 0, {port_.lid, 0}, transport, {}, {}, {}};
    CALL(VAPI_create_qp_ext(hca_, &request, &extension, &qp.handle, &granted));
    qp.address.qp = granted.qp_num;
    for (const auto state : {VAPI_INIT, VAPI_RTR, VAPI_RTS}) CALL(qp.move_to(state, qp.address));
    Transition found;
    CALL(VAPI_query_qp(hca_, qp.handle, &found.attr, &found.mask, &request));
    return qp;
  }

  // A request that was taken must end, at the latest once the shortage has.
  VAPI_wc_status_t next_status() {
    VAPI_wc_desc_t got;
    VAPI_ret_t result = VAPI_CQ_EMPTY;
    const auto came = [&] { return (result = VAPI_poll_cq(hca_, cq_, &got)) != VAPI_CQ_EMPTY; };
    if (!eventually(came, kQuietTime)) {
      if (plan.struck) end_shortage();
      require(eventually(came), "a request never ended");
    }
    must(result);
    return got.status;
  }

  bool await_completions(int count) {
    bool good = true;
    while (count-- > 0) good &= next_status() == VAPI_SUCCESS;
    require(good || plan.struck, "a request failed for no reason");
    return good;
  }

  void use_connection() {
    const Qp qp = make_qp(VAPI_TS_RC, VAPI_INVAL_SRQ_HNDL);
    VAPI_sg_lst_entry_t from{keys_.start, 1, keys_.l_key}, to{keys_.start + 1, 1, keys_.l_key};
    VAPI_sr_desc_t send = Send().descriptor();
    VAPI_rr_desc_t receive{0, VAPI_RECEIVE, VAPI_SIGNALED, &to, 1};
    send.sg_lst_p = &from;
    send.sg_lst_len = 1;
    // The sends have to wait in the device, since their receives come later.
    std::array sends = {send, send};
    CALL(EVAPI_post_inline_sr(hca_, qp.handle, &send));
    CALL(EVAPI_post_sr_list(hca_, qp.handle, sends.size(), sends.data()));
    for (int i = 0; i < 3; ++i) CALL(VAPI_post_rr(hca_, qp.handle, &receive));
    if (await_completions(6)) {
      require(bytes_[1] == bytes_[0], "a message was lost");
      use_window(qp);
    }
    CALL(VAPI_post_rr(hca_, qp.handle, &receive));
    CALL(qp.move_to(VAPI_ERR));
    require(next_status() != VAPI_SUCCESS, "a receive was not flushed");
    CALL(VAPI_destroy_qp(hca_, qp.handle));
  }

  void use_window(const Qp& qp) {
    VAPI_mw_hndl_t window;
    const VAPI_mw_bind_t binding{keys_.l_key, keys_.start, 8, VAPI_EN_REMOTE_READ};
    CALL(VAPI_alloc_mw(hca_, pd_, &window, &word_));
    CALL(VAPI_bind_mw(hca_, window, &binding, qp.handle, 0, VAPI_SIGNALED, &word_));
    await_completions(1);
    CALL(VAPI_dealloc_mw(hca_, window));
  }

  void use_datagrams() {
    VAPI_srq_attr_t depth{pd_, 16, 1, 1};
    VAPI_srq_hndl_t srq;
    CALL(VAPI_create_srq(hca_, &depth, &srq, &depth));
    CALL(VAPI_modify_srq(hca_, srq, &depth, VAPI_SRQ_ATTR_LIMIT, &word_));
    CALL(VAPI_query_srq(hca_, srq, &depth));
    const Qp qp = make_qp(VAPI_TS_UD, srq);
    VAPI_ud_av_t vector = Hca::address_vector(port_.lid);
    Destination self{.qp = qp.address.qp};
    CALL(VAPI_create_addr_hndl(hca_, pd_, &vector, &self.address));
    CALL(VAPI_modify_addr_hndl(hca_, self.address, &vector));
    IB_gid_t group = {0xFF, 0x12, 0xFA};
    CALL(VAPI_attach_to_multicast(hca_, group, qp.handle, 0xC001));

    // A datagram may be dropped, so this one has no receive until it has gone.
    CALL(qp.send({.to = self}));
    await_completions(1);
    VAPI_rr_desc_t receive = Receive().descriptor();
    CALL(VAPI_post_srq(hca_, srq, 1, &receive, nullptr));

    CALL(VAPI_detach_from_multicast(hca_, group, qp.handle, 0xC001));
    CALL(VAPI_destroy_addr_hndl(hca_, self.address));
    CALL(VAPI_destroy_qp(hca_, qp.handle));
    CALL(VAPI_destroy_srq(hca_, srq));
  }

  VAPI_hca_hndl_t hca_;
  VAPI_hca_port_t port_;
  VAPI_pd_hndl_t pd_;
  VAPI_cq_hndl_t cq_;
  VAPI_mr_hndl_t region_;
  VAPI_mr_t keys_;
  u_int32_t word_;
  std::uint8_t bytes_[64] = {7};
};

struct Report {
  bool struck;
  long blocks_kept;
};

// In a new process each time, so that what only a first call allocates fails too.
Report tour_with(Scarce scarce, long successes) {
  Peer child([=](const Channel& parent) {
    setenv("VAPI_LOG", "off", 0);
    getrlimit(RLIMIT_NOFILE, &usual_descriptors);
    const Holdings holdings = Holdings::now();
    const long blocks = plan.live_blocks;
    plan.scarce = scarce;
    if (scarce == Scarce::kDescriptors) {
      const rlimit few{holdings.descriptors + successes - 1, usual_descriptors.rlim_max};
      setrlimit(RLIMIT_NOFILE, &few);
      plan.struck = true;
    } else {
      plan.successes_left = successes;
    }
    {
      const absl::Cleanup even_after_a_failure = end_shortage;
      Tour{};
    }
    const bool struck = plan.struck.exchange(false);
    Tour{};
    parent.send(Report{struck, plan.live_blocks - blocks});
    expect_return_to(holdings);
  });
  const auto report = child.receive<Report>();
  EXPECT_TRUE(child.succeeds());
  return report;
}

void tour_with_each(Scarce scarce, long at_least, long at_most = 10'000) {
  const long tables = tour_with(Scarce::kOneVerb, 1'000'000).blocks_kept;
  long successes = 0;
  for (bool struck = true; struck && successes < at_most; ++successes) {
    SCOPED_TRACE(testing::Message() << "after " << successes << " successes");
    const Report report = tour_with(scarce, successes);
    ASSERT_FALSE(testing::Test::HasFailure());
    ASSERT_LE(report.blocks_kept, tables);
    struck = report.struck;
  }
  EXPECT_GE(successes, at_least);
  std::printf("%ld points of failure\n", successes - 1);
}

TEST(RunningOut, EachAllocationFails) { tour_with_each(Scarce::kOneAllocation, 60); }
TEST(RunningOut, MemoryEndsAtEachAllocation) { tour_with_each(Scarce::kAllMemory, 60); }
TEST(RunningOut, EachVerbFails) { tour_with_each(Scarce::kOneVerb, 30); }

TEST(RunningOut, DescriptorsEndAtEachCount) {
  if (kSanitized) GTEST_SKIP() << "UBSan needs a free descriptor to check a pointer";
  tour_with_each(Scarce::kDescriptors, 26, 26);
}

}  // namespace
}  // namespace tests
