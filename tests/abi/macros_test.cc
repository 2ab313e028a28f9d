// The function-like macros of the public headers.
#include <gtest/gtest.h>
#include <vapi.h>

#include <cstdint>

namespace {

TEST(Macros, EditMasks) {
  VAPI_qp_attr_mask_t mask = QP_ATTR_SCHED_QUEUE;
  QP_ATTR_MASK_SET_ALL(mask);
  QP_ATTR_MASK_CLR(mask, QP_ATTR_AV | QP_ATTR_QP_STATE);
  EXPECT_EQ(mask, 0x07FFFF7EU);
  QP_ATTR_MASK_CLR_ALL(mask);
  QP_ATTR_MASK_SET(mask, QP_ATTR_PORT);
  EXPECT_TRUE(QP_ATTR_IS_SET(mask, QP_ATTR_PORT | QP_ATTR_AV));
  EXPECT_FALSE(HCA_ATTR_IS_FLAGS_SET(mask));
  EXPECT_EQ(HCA_ATTR_MASK_SET_ALL(mask), 15U);
}

TEST(Macros, InitialiseRequests) {
  VAPI_qp_init_attr_ext_t extension{};
  VAPI_QP_INIT_ATTR_EXT_T_INIT(&extension);
  EXPECT_EQ(extension.srq_hndl, 0xFFFFFFFFU);
  VAPI_srq_attr_t srq{1, 1, 1, 1};
  VAPI_SRQ_ATTR_T_INIT(&srq);
  EXPECT_EQ(srq.pd_hndl, 0xFFFFFFFFU);
  EXPECT_EQ(srq.max_outs_wr + srq.max_sentries + srq.srq_limit, 0U);
  EXPECT_EQ(reinterpret_cast<std::intptr_t>(EVAPI_POLL_CQ_UNBLOCK_HANDLER), -2);
}

TEST(Macros, ConvertByteOrder) {
  EXPECT_EQ(MOSAL_cpu_to_be16(0x0102), 0x0201);
  EXPECT_EQ(MOSAL_be32_to_cpu(0x01020304), 0x04030201U);
  EXPECT_EQ(MOSAL_cpu_to_be64(0x0102030405060708), 0x0807060504030201U);
  EXPECT_EQ(MOSAL_cpu_to_le64(0x0102030405060708), 0x0102030405060708U);
}

TEST(Macros, AlignToAPowerOfTwo) {
  EXPECT_EQ(MT_UP_ALIGNX_VIRT(0x7F0000000001, 12), 0x7F0000001000U);
  EXPECT_EQ(MT_UP_ALIGNX_U32(4096, 12), 4096U);
  EXPECT_EQ(MT_DOWN_ALIGNX_U64(0x7F0000000FFF, 12), 0x7F0000000000U);
}

TEST(Macros, ReadAndWriteBitFields) {
  u_int32_t words[2] = {0, 0xFFFFFFFF};
  MT_INSERT_ARRAY32(words, 0x1A5, 36, 8);
  EXPECT_EQ(words[1], 0xFFFFFA5FU);
  EXPECT_EQ(MT_EXTRACT_ARRAY32(words, 36, 8), 0xA5U);
  EXPECT_EQ(MT_EXTRACT32(words[1], 0, 32), words[1]);
}

TEST(Macros, CompareSequenceNumbersAcrossTheWrap) {
  EXPECT_EQ(IB_PSN_ADD(IB_PSN_MAX, 2), 1);
  EXPECT_TRUE(IB_PSN_LE(IB_PSN_MAX, 1));
  EXPECT_FALSE(IB_PSN_GE(IB_PSN_MAX, 1));
  EXPECT_FALSE(IB_PSN_IS_VALID(IB_PSN_MAX + 1));
}

}  // namespace
