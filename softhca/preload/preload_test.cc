// What the preload adds to the embedded device, and stock programs do not reach.
#include <gtest/gtest.h>
#include <infiniband/verbs.h>
#include <netinet/ip.h>

#include <cstring>

namespace softhca {
namespace {

class PreloadTest : public testing::Test {
 protected:
  void SetUp() override {
    setenv("SOFTHCA_MODEL", "mlx5-roce", 1);
    context_ = ibv_open_device(ibv_get_device_list(nullptr)[0]);
    ASSERT_NE(context_, nullptr);
  }
  void TearDown() override { EXPECT_EQ(ibv_close_device(context_), 0); }

  ibv_context* context_ = nullptr;
};

TEST_F(PreloadTest, TheTablesReadAsThoseOfLibibverbs) {
  ibv_gid_entry entries[4];
  EXPECT_EQ(ibv_query_gid_table(context_, entries, 4, 0), 4);
  EXPECT_EQ(entries[3].gid_type, IBV_GID_TYPE_ROCE_V2);
  EXPECT_EQ(ibv_query_gid_table(context_, entries, 3, 0), -EINVAL);

  ibv_gid gid = entries[0].gid;
  EXPECT_EQ(ibv_query_gid(context_, 1, 4, &gid), 0);
  EXPECT_EQ(gid.global.interface_id, 0U);
  EXPECT_EQ(ibv_query_gid(context_, 1, 1000, &gid), -1);
  EXPECT_EQ(ibv_get_pkey_index(context_, 1, 0xFFFF), 0);
  EXPECT_EQ(ibv_get_pkey_index(context_, 1, 0x1234), -1);
}

TEST_F(PreloadTest, AReplyCanBeAddressedFromAnIpv4Header) {
  iphdr header{};
  header.version = 4;
  header.saddr = header.daddr = htonl(INADDR_LOOPBACK);
  ibv_grh grh{};
  std::memcpy(reinterpret_cast<char*>(&grh + 1) - sizeof header, &header, sizeof header);
  ibv_wc completion{};
  completion.wc_flags = IBV_WC_GRH;
  ibv_ah_attr address;
  ASSERT_EQ(ibv_init_ah_from_wc(context_, 1, &completion, &grh, &address), 0);
  EXPECT_EQ(address.grh.sgid_index, 3);
  EXPECT_NE(ibv_create_ah_from_wc(ibv_alloc_pd(context_), &completion, &grh, 1), nullptr);
}

TEST_F(PreloadTest, WhatTheDeviceLacksIsRefused) {
  EXPECT_EQ(ibv_import_pd(context_, 1), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
  EXPECT_EQ(ibv_resize_cq(ibv_create_cq(context_, 1, nullptr, nullptr, 0), 2), EOPNOTSUPP);
}

}  // namespace
}  // namespace softhca
