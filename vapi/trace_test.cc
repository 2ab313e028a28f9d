// What VAPI_LOG=trace prints. The BUILD file sets the variable.
#include <gmock/gmock.h>

#include <string>

#include "tests/support/hca.h"

namespace vapi {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

template <typename Body>
std::string log_of(Body body) {
  ::testing::internal::CaptureStderr();
  EXPECT_NO_THROW(body());
  return ::testing::internal::GetCapturedStderr();
}

using Trace = tests::VapiTest;

TEST_F(Trace, ShowsTheMaskedAttributesAndTheLeniencyApplied) {
  const auto connect = [&] {
    const tests::Qp qp = create_qp();
    qp.connect(qp.address, VAPI_RTR);
    tests::Transition start = tests::transition(VAPI_TS_RC, VAPI_RTS);
    start.attr.retry_count = 1;
    EXPECT_OK(qp.modify(start));
  };
  EXPECT_THAT(
      log_of(connect),
      AllOf(ContainsRegex("VAPI_create_qp.*VAPI_TS_RC.* = VAPI_OK, qp=0x.*inline=76"),
            ContainsRegex("VAPI_INIT remote_atomic_flags=7 pkey_ix=0 port=1}. = VAPI_OK"),
            ContainsRegex("retry_count 1, .* become"), ContainsRegex("qp_ous_rd_atom .* become")));
}

TEST_F(Trace, ShowsEachRequestAndCompletionButNoEmptyPoll) {
  const auto pair = connected_pair();
  const tests::Region from = buffer(8), to = buffer(8);
  const auto exchange = [&] {
    deliver(pair.first, pair.second,
            {.id = 0xA1, .opcode = VAPI_SEND_WITH_IMM, .entries = from.all(), .immediate = 0x77},
            to.all());
  };
  // By the end the locks are biased, and the verbs would otherwise take their shortest way.
  log_of([&] {
    for (int i = 0; i < 1100; ++i) exchange();
  });
  EXPECT_THAT(log_of(exchange),
              AllOf(ContainsRegex("VAPI_post_rr.*VAPI_RECEIVE.*len=8"),
                    ContainsRegex("VAPI_post_sr.*id=0xa1 VAPI_SEND_WITH_IMM.*imm_data=0x77"),
                    HasSubstr("VAPI_SUCCESS VAPI_CQE_RQ_SEND_DATA byte_len=8 imm_data=0x77"),
                    Not(HasSubstr("r_key"))));
  EXPECT_EQ(log_of([&] { pair.first.send_cq.poll(); }), "");
}

TEST_F(Trace, ShowsARefusalByNameAndNoOutput) {
  VAPI_cqe_num_t entries = 0;
  EXPECT_EQ(log_of([&] { VAPI_query_cq(hca, 5, &entries); }),
            "vapi: VAPI_query_cq(hca=0, cq=5) = VAPI_EINVAL_CQ_HNDL\n");
  EXPECT_EQ(log_of([&] { VAPI_post_sr(hca, 5, nullptr); }),
            "vapi: VAPI_post_sr(hca=0, qp=5, sr=NULL) = VAPI_EINVAL_QP_HNDL\n");
}

TEST_F(Trace, ExplainsAnErrorCompletionOnce) {
  const tests::Region from = buffer(8), closed = buffer(8, VAPI_EN_LOCAL_WRITE);
  const auto trespass = [&] {
    const tests::Qp qp = connected_pair().first;
    ASSERT_OK(qp.send(
        {.id = 1, .opcode = VAPI_RDMA_WRITE, .entries = from.all(), .remote = closed.remote()}));
    qp.send_cq.expect(1, VAPI_REM_ACCESS_ERR);
  };
  const auto explained = HasSubstr("a send completed with VAPI_REM_ACCESS_ERR: the peer has no");
  EXPECT_THAT(log_of(trespass), explained);
  EXPECT_THAT(log_of(trespass), Not(explained));
}

}  // namespace
}  // namespace vapi
