// Null pointers, junk and excess. Each gets an error at once, and the adapter works on.
#include <cstring>
#include <tuple>

#include "tests/faults/conversation.h"
#include "tests/faults/process.h"

namespace tests {
namespace {

// Marks a pointer that a call can do without.
template <typename T>
struct Optional {
  explicit Optional(T* valid) : pointer(valid) {}
  operator T*() const { return pointer; }
  T* pointer;
};

// Makes the call once for each pointer among its valid arguments, with that one null.
template <typename... Parameters, typename... Arguments>
void expect_nulls_refused(const char* name, VAPI_ret_t (*call)(Parameters...), Arguments... valid) {
  [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    const auto try_null = [&]<std::size_t Null>() {
      if constexpr (std::is_pointer_v<std::tuple_element_t<Null, std::tuple<Arguments...>>>) {
        std::tuple<Parameters...> arguments(valid...);
        std::get<Null>(arguments) = nullptr;
        EXPECT_NE(std::apply(call, arguments), VAPI_OK) << name << ", argument " << Null + 1;
      }
    };
    (try_null.template operator()<Index>(), ...);
  }(std::index_sequence_for<Arguments...>());
}
#define EXPECT_NULLS_REFUSED(call, ...) expect_nulls_refused(#call, call, __VA_ARGS__)

class BadArguments : public VapiTest {
 protected:
  ~BadArguments() override { converse_alone(*this); }

  // Overwrites one word of a valid request with a value that programs leave by mistake.
  template <typename T>
  T spoiled(T request) {
    constexpr std::array<std::uint32_t, 8> kValues = {0, 1, 7, 32, 0xFF, 1U << 31, 0xA5A5A5A5, ~0U};
    auto* const words = reinterpret_cast<char*>(&request);
    std::memcpy(words + random_.below(sizeof(T) / 4) * 4, &kValues[random_.below(kValues.size())],
                4);
    return request;
  }

  Random random_{1};
  const std::uint64_t rounds_ = repetitions(1500, 100'000);
};

TEST_F(BadArguments, ANullPointerIsAnErrorWhereverOneIsNeeded) {
  const auto [qp, other] = connected_pair();
  const Cq cq = create_cq();
  const Srq srq = create_srq(16);
  const Region region = buffer(64);
  const VAPI_ud_av_hndl_t address = destination(qp.address).address;
  set_handler(qp.send_cq, EVAPI_POLL_CQ_UNBLOCK_HANDLER);
  VAPI_mw_hndl_t window;
  u_int32_t word = 0;
  must(VAPI_alloc_mw(hca, pd, &window, &word));

  MT_ulong_ptr_t handle = 0;
  u_int16_t length = 0;
  VAPI_virt_addr_t start = 0;
  void* context = nullptr;
  IB_gid_t gids[32] = {{0xFF}};
  VAPI_pkey_t pkeys[128];
  VAPI_hca_id_t names[4];
  VAPI_ud_av_t vector = address_vector(port.lid);
  VAPI_qp_init_attr_t shape = qp_request({}, cq, cq);
  VAPI_qp_init_attr_ext_t extension{srq.handle};
  VAPI_qp_prop_t granted;
  Transition step = transition(VAPI_TS_RC, VAPI_ERR);
  VAPI_srq_attr_t depth{pd, 16, 1, 0};
  VAPI_mr_t range = region_request(region.bytes), reply;
  VAPI_mw_bind_t binding{region.lkey, range.start, range.size, VAPI_EN_REMOTE_READ};
  VAPI_sr_desc_t send = Send().descriptor();
  VAPI_rr_desc_t receive = Receive().descriptor();
  VAPI_wc_desc_t completion;
  const VAPI_completion_event_handler_t on_cq = [](auto...) {};
  const VAPI_async_event_handler_t on_event = [](auto...) {};

  EXPECT_NULLS_REFUSED(EVAPI_list_hcas, 4, &word, names);
  EXPECT_NULLS_REFUSED(VAPI_open_hca, first_hca_name, &word);
  EXPECT_NULLS_REFUSED(EVAPI_get_hca_hndl, first_hca_name, &word);
  EXPECT_NULLS_REFUSED(EVAPI_close_hca, first_hca_name);
  EXPECT_NULLS_REFUSED(VAPI_query_hca_cap, hca, &vendor, &limits);
  EXPECT_NULLS_REFUSED(VAPI_query_hca_port_prop, hca, 1, &port);
  EXPECT_NULLS_REFUSED(VAPI_query_hca_gid_tbl, hca, 1, 32, &length, gids);
  EXPECT_NULLS_REFUSED(VAPI_query_hca_pkey_tbl, hca, 1, 128, &length, pkeys);
  EXPECT_NULLS_REFUSED(VAPI_alloc_pd, hca, &handle);
  EXPECT_NULLS_REFUSED(EVAPI_alloc_pd, hca, 1, &handle);
  EXPECT_NULLS_REFUSED(EVAPI_alloc_pd_sqp, hca, 1, &handle);
  EXPECT_NULLS_REFUSED(VAPI_create_addr_hndl, hca, pd, &vector, &handle);
  EXPECT_NULLS_REFUSED(VAPI_modify_addr_hndl, hca, address, &vector);
  EXPECT_NULLS_REFUSED(VAPI_query_addr_hndl, hca, address, &vector);
  EXPECT_NULLS_REFUSED(VAPI_create_qp, hca, &shape, &handle, &granted);
  EXPECT_NULLS_REFUSED(VAPI_create_qp_ext, hca, &shape, Optional{&extension}, &handle, &granted);
  EXPECT_NULLS_REFUSED(VAPI_modify_qp, hca, qp.handle, &step.attr, &step.mask,
                       Optional{&granted.cap});
  EXPECT_NULLS_REFUSED(VAPI_query_qp, hca, qp.handle, &step.attr, &step.mask, &shape);
  EXPECT_NULLS_REFUSED(VAPI_query_qp_ext, hca, qp.handle, &step.attr, &step.mask, &shape,
                       Optional{&extension});
  EXPECT_NULLS_REFUSED(VAPI_attach_to_multicast, hca, gids[0], qp.handle, 0xC001);
  EXPECT_NULLS_REFUSED(VAPI_detach_from_multicast, hca, gids[0], qp.handle, 0xC001);
  EXPECT_NULLS_REFUSED(VAPI_create_srq, hca, &depth, &handle, &depth);
  EXPECT_NULLS_REFUSED(VAPI_query_srq, hca, srq.handle, &depth);
  EXPECT_NULLS_REFUSED(VAPI_modify_srq, hca, srq.handle, &depth, VAPI_SRQ_ATTR_LIMIT,
                       Optional{&word});
  EXPECT_NULLS_REFUSED(VAPI_post_srq, hca, srq.handle, 1, &receive, Optional{&word});
  EXPECT_NULLS_REFUSED(VAPI_create_cq, hca, 1, &handle, &word);
  EXPECT_NULLS_REFUSED(VAPI_query_cq, hca, cq.handle, &word);
  EXPECT_NULLS_REFUSED(VAPI_resize_cq, hca, cq.handle, 1, &word);
  EXPECT_NULLS_REFUSED(VAPI_register_mr, hca, &range, &word, &reply);
  EXPECT_NULLS_REFUSED(VAPI_query_mr, hca, region.handle, &reply, &start, &start);
  EXPECT_NULLS_REFUSED(VAPI_reregister_mr, hca, region.handle, VAPI_MR_CHANGE_ACL, &range, &word,
                       &reply);
  EXPECT_NULLS_REFUSED(VAPI_register_smr, hca, region.handle, &range, &word, &reply);
  EXPECT_NULLS_REFUSED(VAPI_alloc_mw, hca, pd, &handle, &word);
  EXPECT_NULLS_REFUSED(VAPI_query_mw, hca, window, &word, &handle);
  EXPECT_NULLS_REFUSED(VAPI_bind_mw, hca, window, &binding, qp.handle, 0, VAPI_SIGNALED, &word);
  EXPECT_NULLS_REFUSED(EVAPI_post_inline_sr, hca, qp.handle, &send);
  EXPECT_NULLS_REFUSED(EVAPI_post_sr_list, hca, qp.handle, 1, &send);
  EXPECT_NULLS_REFUSED(EVAPI_post_rr_list, hca, qp.handle, 1, &receive);
  EXPECT_NULLS_REFUSED(EVAPI_poll_cq_block, hca, qp.send_cq.handle, 0, &completion);
  EXPECT_NULLS_REFUSED(EVAPI_set_comp_eventh, hca, cq.handle, on_cq, Optional{&word}, &handle);
  EXPECT_NULLS_REFUSED(EVAPI_set_async_event_handler, hca, on_event, Optional{&word}, &word);
  EXPECT_NULLS_REFUSED(EVAPI_get_priv_context4qp, hca, qp.handle, &context);
  EXPECT_NULLS_REFUSED(EVAPI_get_priv_context4cq, hca, cq.handle, &context);

  send.sg_lst_len = receive.sg_lst_len = 1;
  send.sg_lst_p = receive.sg_lst_p = nullptr;
  EXPECT_NE(VAPI_post_sr(hca, qp.handle, &send), VAPI_OK);
  EXPECT_NE(EVAPI_post_inline_sr(hca, qp.handle, &send), VAPI_OK);
  EXPECT_NE(EVAPI_post_sr_list(hca, qp.handle, 1, &send), VAPI_OK);
  EXPECT_NE(VAPI_post_rr(hca, qp.handle, &receive), VAPI_OK);
  EXPECT_NE(EVAPI_post_rr_list(hca, qp.handle, 1, &receive), VAPI_OK);
  EXPECT_NE(VAPI_post_srq(hca, srq.handle, 1, &receive, nullptr), VAPI_OK);

  deliver(qp, other);
  must(VAPI_dealloc_mw(hca, window));
}

TEST_F(BadArguments, JunkInARequestToCreateGivesAnObjectOrAnError) {
  const Cq cq = create_cq();
  const VAPI_mr_t range = region_request(memory(64));
  int refusals = 0;
  for (std::uint64_t round = 0; round < rounds_; ++round) {
    refusals += try_qp(spoiled(qp_request({}, cq, cq))) != VAPI_OK;
    refusals += try_region(spoiled(range)) != VAPI_OK;
    MT_ulong_ptr_t handle = 0;
    VAPI_ud_av_t vector = spoiled(address_vector(port.lid));
    if (VAPI_create_addr_hndl(hca, pd, &vector, &handle) == VAPI_OK) {
      ASSERT_OK(VAPI_destroy_addr_hndl(hca, handle));
    }
    VAPI_srq_attr_t depth = spoiled(VAPI_srq_attr_t{pd, 16, 1, 0});
    if (VAPI_create_srq(hca, &depth, &handle, &depth) == VAPI_OK) {
      ASSERT_OK(VAPI_destroy_srq(hca, handle));
    }
  }
  EXPECT_GT(refusals, rounds_ / 2);
  EXPECT_OK(VAPI_destroy_cq(hca, cq.handle));
}

TEST_F(BadArguments, ATransitionThatIsRefusedChangesNothing) {
  const std::array qps = {create_qp(), create_qp({.transport = VAPI_TS_UD})};
  for (std::uint64_t round = 0; round < rounds_; ++round) {
    const Qp& qp = qps[round % qps.size()];
    const VAPI_qp_state_t from = random_.below(VAPI_RTS + 1);
    ASSERT_OK(qp.move_to(VAPI_RESET));
    qp.connect(qp.address, from);
    Transition step = transition(qp.transport, from + 1, qp.address);
    step.attr.dest_qp_num = qp.address.qp;
    step = spoiled(step);
    if (random_.below(2) == 0) step.mask ^= 1U << random_.below(32);
    // Any other number might be the QP of another program on this host.
    step.attr.dest_qp_num = qp.address.qp;
    if (qp.modify(step) != VAPI_OK) {
      ASSERT_EQ(qp.state(), from);
    }
  }
}

TEST_F(BadArguments, JunkInASendIsRefusedOrCompletesAndTouchesNothingElse) {
  const Qp qp = create_qp({.signalling = VAPI_SIGNAL_ALL_WR});
  const std::span<std::uint8_t> block = memory(4096);
  const Region region = register_region(region_request(block.subspan(64, 64)));
  region.fill(1);
  for (std::uint64_t round = 0; round < rounds_; ++round) {
    ASSERT_OK(qp.move_to(VAPI_RESET));
    qp.connect(qp.address);
    Entries entries(qp.cap.max_sg_size_sq, spoiled(region.entry(0, 8)));
    ASSERT_OK(qp.receive({.entries = {spoiled(region.entry(32, 32))}}));
    Send valid{.opcode = static_cast<VAPI_wr_opcode_t>(random_.below(VAPI_RECEIVE)),
               .entries = {entries[0]},
               .remote = region.remote(16)};
    VAPI_sr_desc_t request = spoiled(valid.descriptor());
    request.sg_lst_p = entries.data();
    if (VAPI_post_sr(hca, qp.handle, &request) == VAPI_OK) {
      ASSERT_EQ(qp.send_cq.next().id, request.id);
    }
  }
  std::ranges::fill(region.bytes, 0);
  EXPECT_EQ(std::ranges::count(block, 0), std::ssize(block));
}

TEST_F(BadArguments, AbsurdSizesAreRefusedAtNoCost) {
  const Qp qp = create_qp();
  VAPI_mr_t range = region_request(memory(64));
  const Footprint before = Footprint::now();
  for (const u_int32_t size : {1U << 24, 1U << 31, ~0U}) {
    MT_ulong_ptr_t handle = 0;
    VAPI_cqe_num_t granted = 0;
    VAPI_srq_attr_t depth{pd, size, 1, 0};
    EXPECT_RET(VAPI_create_cq(hca, size, &handle, &granted), VAPI_E2BIG_CQ_NUM);
    EXPECT_RET(VAPI_resize_cq(hca, qp.send_cq.handle, size, &granted), VAPI_E2BIG_CQ_NUM);
    EXPECT_RET(VAPI_create_srq(hca, &depth, &handle, &depth), VAPI_E2BIG_WR_NUM);
    EXPECT_RET(try_qp(QpShape{.send_depth = size}), VAPI_E2BIG_WR_NUM);
    EXPECT_RET(try_qp(QpShape{.entries = size}), VAPI_E2BIG_SG_NUM);
    range.size = std::uint64_t{size} << 24;
    EXPECT_NE(try_region(range), VAPI_OK);
  }
  expect_no_growth(before, Footprint::now());
}

TEST_F(BadArguments, TheQpAfterTheLastIsRefusedUntilOneIsDestroyed) {
  Hca side;
  const QpShape shape{.send_depth = 1, .receive_depth = 1, .cq = side.create_cq()};
  for (u_int32_t i = 1; i < limits.max_num_qp; ++i) side.create_qp(shape);
  const Qp last = side.create_qp(shape);
  EXPECT_RET(side.try_qp(shape), VAPI_EAGAIN);
  ASSERT_OK(VAPI_destroy_qp(hca, last.handle));
  EXPECT_OK(side.try_qp(shape));
}

}  // namespace
}  // namespace tests
