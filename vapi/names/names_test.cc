#include <gmock/gmock.h>
#include <vapi_common.h>

#include <set>
#include <string>
#include <vector>

namespace {

using ::testing::StartsWith;

// Checks that 0 to `last` have distinct names, ending in `last_name`, and that the next has none.
template <typename Enum>
void expect_names(const char* (*name_of)(Enum), unsigned last, const char* last_name) {
  // Called as C calls it, with a number that the enum may not hold.
  const auto call =
      reinterpret_cast<const char* (*)(unsigned)>(reinterpret_cast<void (*)()>(name_of));
  std::set<std::string> names;
  for (unsigned value = 0; value <= last; ++value) {
    EXPECT_THAT(call(value), StartsWith("VAPI_")) << value;
    names.insert(call(value));
  }
  EXPECT_EQ(names.size(), last + 1);
  EXPECT_STREQ(call(last), last_name);
  EXPECT_STREQ(call(last + 1), "UnKnown");
  EXPECT_STREQ(call(0x80000000), "UnKnown");
}

TEST(Names, EveryEnumeratorHasItsOwn) {
  expect_names(VAPI_atomic_cap_sym, 2, "VAPI_ATOMIC_CAP_GLOB");
  expect_names(VAPI_sig_type_sym, 1, "VAPI_SIGNAL_REQ_WR");
  expect_names(VAPI_ts_type_sym, 4, "VAPI_TS_RAW");
  expect_names(VAPI_qp_state_sym, 6, "VAPI_ERR");
  expect_names(VAPI_mig_state_sym, 2, "VAPI_ARMED");
  expect_names(VAPI_special_qp_sym, 4, "VAPI_RAW_ETY_QP");
  expect_names(VAPI_mrw_type_sym, 3, "VAPI_MSHAR");
  expect_names(VAPI_remote_node_addr_sym, 3, "VAPI_RNA_RAW_IPV6");
  expect_names(VAPI_wr_opcode_sym, 7, "VAPI_RECEIVE");
  expect_names(VAPI_cqe_opcode_sym, 7, "VAPI_CQE_RQ_RDMA_WITH_IMM");
  expect_names(VAPI_wc_status_sym, 20, "VAPI_COMP_GENERAL_ERR");
  expect_names(VAPI_comp_type_sym, 1, "VAPI_UNSIGNALED");
  expect_names(VAPI_cq_notif_sym, 2, "VAPI_NEXT_COMP");
  expect_names(VAPI_event_record_sym, 16, "VAPI_PORT_ACTIVE");
  expect_names(VAPI_event_syndrome_sym, 14, "VAPI_CQ_ERR_ACCESS_VIOL");
  EXPECT_STREQ(VAPI_cqe_opcode_sym(VAPI_CQE_INVAL_OPCODE), "VAPI_CQE_INVAL_OPCODE");
}

TEST(Names, EveryCodeHasItsOwnNameAndMeaning) {
  std::set<std::string> texts{"VAPI_UNKNOWN_ERROR"};
  for (VAPI_ret_t code = VAPI_EGEN; code < VAPI_ERROR_MAX; ++code) {
    EXPECT_TRUE(texts.insert(VAPI_strerror_sym(code)).second) << code;
    EXPECT_TRUE(texts.insert(VAPI_strerror(code)).second) << code;
  }
  EXPECT_STREQ(VAPI_strerror_sym(VAPI_OK), "VAPI_OK");
  EXPECT_STREQ(VAPI_strerror_sym(-213), "VAPI_CQ_EMPTY");
}

TEST(Names, AnUnknownCodeIsCalledSo) {
  for (const VAPI_ret_t code : {-256, -1, 1, int{VAPI_RETRY_EXC_ERR}}) {
    EXPECT_STREQ(VAPI_strerror(code), "VAPI_UNKNOWN_ERROR");
    EXPECT_STREQ(VAPI_strerror_sym(code), "VAPI_UNKNOWN_ERROR");
  }
}

TEST(Masks, ListTheSetBitsWithoutTheirPrefix) {
  char text[200];
  EXPECT_STREQ(VAPI_hca_cap_sym(text, sizeof text, 0x1001),
               "RESIZE_OUS_WQE_CAP+RC_RNR_NAK_GEN_CAP+");
  EXPECT_STREQ(VAPI_hca_attr_mask_sym(text, sizeof text, 0x19), "IS_SM+IS_VENDOR_CLS_SUP+");
  EXPECT_STREQ(VAPI_qp_attr_mask_sym(text, sizeof text, QP_ATTR_AV | QP_ATTR_DEST_QP_NUM),
               "AV+DEST_QP_NUM+");
  EXPECT_STREQ(VAPI_mrw_acl_mask_sym(text, sizeof text, 0x11), "LOCAL_WRITE+MEMREG_BIND+");
  EXPECT_STREQ(VAPI_mr_change_mask_sym(text, sizeof text, ~0U),
               "CHANGE_TRANS+CHANGE_PD+CHANGE_ACL+");
  EXPECT_STREQ(VAPI_rdma_atom_acl_mask_sym(text, sizeof text, 7), "WRITE+READ+ATOMIC_OP+");
  EXPECT_STREQ(VAPI_qp_attr_mask_sym(text, sizeof text, QP_ATTR_SCHED_QUEUE), "");
  EXPECT_EQ(VAPI_qp_attr_mask_sym(text, sizeof text, 0), text);
}

TEST(Masks, MarkTruncationAndStayInsideTheBuffer) {
  const auto within = [](int size) {
    std::vector<char> text(size + 1, '#');
    std::string written = VAPI_rdma_atom_acl_mask_sym(text.data(), size, 3);
    EXPECT_EQ(text.back(), '#');
    return written;
  };
  EXPECT_EQ(within(12), "WRITE+READ+");
  EXPECT_EQ(within(11), "WRITE>");
  EXPECT_EQ(within(7), "WRITE>");
  EXPECT_EQ(within(6), ">");
  EXPECT_EQ(within(1), "");
  EXPECT_EQ(within(0), "");
  EXPECT_STREQ(VAPI_rdma_atom_acl_mask_sym(nullptr, 10, 3), "");
}

}  // namespace
