// Choosing and addressing ports, on made-up NICs.
#include "verbs_backend/port/port.h"

#include <gmock/gmock.h>
#include <netinet/ip.h>

#include <cstring>
#include <random>

#include "verbs_backend/port/fake_host.h"
#include "verbs_backend/port/lid_scheme.h"
#include "verbs_backend/port/survey.h"

namespace verbs_backend {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// What a call that must fail with `expected` says. Each text is said once in a process.
template <typename Call>
std::string complaint(PortError expected, Call call) {
  testing::internal::CaptureStderr();
  const PortError error = call();
  std::string text = testing::internal::GetCapturedStderr();
  EXPECT_EQ(error, expected) << text;
  return text;
}

auto names_both_cures() { return AllOf(HasSubstr("VAPI_SUBNET"), HasSubstr("VAPI_LID_MAP")); }

class PortTest : public testing::Test, public FakeHost {
 protected:
  static void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }
  void set_map(const std::string& text) const { set("VAPI_LID_MAP", write("lids", text)); }

  static std::vector<std::string> chosen() {
    std::vector<PortChoice> choices;
    EXPECT_EQ(choose_ports(choices), PortError::kNone);
    std::vector<std::string> names(choices.size());
    std::ranges::transform(choices, names.begin(), &PortChoice::name);
    return names;
  }

  static PortError open_first(std::unique_ptr<Port>& port) {
    std::vector<PortChoice> choices;
    const PortError error = choose_ports(choices);
    return error == PortError::kNone ? Port::open(choices.front(), port) : error;
  }

  static std::string refusal(PortError expected) {
    std::unique_ptr<Port> port;
    return complaint(expected, [&] { return open_first(port); });
  }

  // Makes `port` the host's only one, and opens it.
  std::unique_ptr<Port> open_only(const FakePort& port) {
    nics = {{"mlx5_0", {port}}};
    std::unique_ptr<Port> opened;
    if (open_first(opened) != PortError::kNone) throw std::runtime_error("cannot open the port");
    return opened;
  }
  std::unique_ptr<Port> roce_at(const std::string& address) {
    return open_only(FakePort::roce({address}));
  }

  static ibv_ah_attr to_lid(std::uint16_t lid) {
    ibv_ah_attr address{};
    address.dlid = lid;
    return address;
  }
  static std::string resolve(const Port& port, std::uint16_t lid) {
    ibv_ah_attr address = to_lid(lid);
    EXPECT_EQ(port.complete_address(address), PortError::kNone);
    return Address::of(address.grh.dgid).text();
  }
  static std::string unreachable(const Port& port, std::uint16_t lid) {
    ibv_ah_attr address = to_lid(lid);
    return complaint(PortError::kUnreachable, [&] { return port.complete_address(address); });
  }
};

TEST_F(PortTest, WithNoNicTheEmbeddedDeviceIsChosenAndAnnounced) {
  nics = {{"softhca0"}};  // As the preload library lists it.
  EXPECT_TRUE(only_embedded_is_chosen());
  set("VAPI_DEVICE", "SoftHCA0");
  EXPECT_EQ(refusal(PortError::kNone), "");
  unsetenv("VAPI_DEVICE");
  EXPECT_THAT(refusal(PortError::kNone), HasSubstr("the embedded softhca0 is in use"));
}

TEST_F(PortTest, TheBestActivePortIsChosenAlone) {
  FakePort slow = FakePort::roce({"10.0.0.1/24"});
  slow.attributes.active_width = 1;
  nics = {{.name = "a_rxe", .ports = {FakePort::roce({"10.0.1.1/24"})}, .vendor = 0xFFFFFF}};
  EXPECT_FALSE(only_embedded_is_chosen());
  nics.push_back({"mlx5_0", {slow}});
  EXPECT_THAT(chosen(), ElementsAre("mlx5_0:1"));
  nics.push_back({"mlx5_1", {FakePort::roce({})}});
  nics.push_back({"mlx5_10", {FakePort::roce({"10.0.2.1/24"})}});
  nics.push_back({"mlx5_2", {FakePort::roce({"10.0.3.1/24"})}});
  EXPECT_THAT(chosen(), ElementsAre("mlx5_2:1"));
  nics.push_back({"qib0", {FakePort::infiniband(0, IBV_PORT_DOWN), FakePort::infiniband(7)}});
  EXPECT_THAT(chosen(), ElementsAre("qib0:2"));

  set("VAPI_DEVICE", " MLX5_10 : 1, qib0,softhca0,");
  EXPECT_THAT(chosen(), ElementsAre("mlx5_10:1", "qib0:2", "softhca0:1"));
  EXPECT_FALSE(only_embedded_is_chosen());
}

TEST_F(PortTest, ABadDeviceSettingSaysWhatThereIs) {
  nics = {{"mlx5_0", {FakePort::infiniband(7)}}};
  set("VAPI_DEVICE", "mlx4_0");
  EXPECT_THAT(refusal(PortError::kNoSuchDevice), HasSubstr("it has mlx5_0, the embedded softhca0"));
  set("VAPI_DEVICE", "mlx5_0:2");
  EXPECT_THAT(refusal(PortError::kNoSuchDevice), HasSubstr("no port 2"));
  for (const char* bad : {"mlx5_0:0", "mlx5_0:", "mlx5_0:one", "mlx5_0:257"}) {
    set("VAPI_DEVICE", bad);
    EXPECT_THAT(refusal(PortError::kBadSetting), HasSubstr("name[:port]"));
  }
}

TEST_F(PortTest, ANicThatCannotServeIsAnErrorWithItsCure) {
  FakePort unplugged = FakePort::roce({"10.0.0.1/24"});
  unplugged.attributes.state = IBV_PORT_DOWN;
  nics = {{"ib0", {FakePort::infiniband(0, IBV_PORT_DOWN), FakePort::infiniband(0, IBV_PORT_INIT)}},
          {"eth0", {unplugged}},
          {.name = "siw0", .transport = IBV_TRANSPORT_IWARP},
          {.name = "efa0", .transport = IBV_TRANSPORT_UNSPECIFIED},
          {.name = "locked0", .open_error = EACCES}};
  write("class/infiniband/bare0/node_type", "");
  write("class/infiniband/hidden0/node_type", "");
  write("class/infiniband_verbs/uverbs999/ibdev", "hidden0\n");
  EXPECT_THAT(refusal(PortError::kUnusable),
              AllOf(HasSubstr("ib0:1 is down"), HasSubstr("ib0:2 has a link but no subnet manager"),
                    HasSubstr("eth0:1 is down"), HasSubstr("siw0 speaks iWARP"),
                    HasSubstr("efa0 is neither"), HasSubstr("write /dev/infiniband/uverbs4"),
                    HasSubstr("modprobe ib_uverbs"), HasSubstr("no /dev/infiniband/uverbs999"),
                    HasSubstr("set VAPI_DEVICE=softhca0")));
  EXPECT_EQ(survey_ports().size(), 8U);
}

TEST_F(PortTest, InfiniBandKeepsItsRealLids) {
  set("VAPI_SUBNET", "ignored here");
  const auto port = open_only(FakePort::infiniband(7));
  EXPECT_EQ(port->lid(), 7);
  EXPECT_THAT(port->pkeys(), ElementsAre(0xFFFF, 0x8001));
  ibv_ah_attr address = to_lid(9);
  EXPECT_EQ(port->complete_address(address), PortError::kNone);
  EXPECT_EQ(std::tuple(address.dlid, address.is_global, address.port_num), std::tuple(9, 0, 1));
  ibv_wc completion{};
  completion.slid = 9;
  EXPECT_EQ(port->sender_lid(completion, nullptr), 9);
}

TEST_F(PortTest, InfiniBandThatRequiresAGrhTakesGidsFromTheMap) {
  FakePort virtual_function = FakePort::infiniband(7);
  virtual_function.attributes.flags = IBV_QPF_GRH_REQUIRED;
  EXPECT_THAT(unreachable(*open_only(virtual_function), 9), HasSubstr("VAPI_LID_MAP"));
  set_map("9 fe80::9");
  const auto port = open_only(virtual_function);
  EXPECT_EQ(resolve(*port, 9), "fe80::9");
  EXPECT_EQ(resolve(*port, 7), "fe80::2:c903:0:7");
}

// Hosts that run different releases must agree, so these values can never change.
TEST_F(PortTest, LidsAreThoseOfTheFirstRelease) {
  const std::tuple<std::string, int, int> vectors[] = {
      {"172.16.0.1/16", 0x937b, 0x937a},   {"172.16.191.254/16", 0x9379, 0x937a},
      {"192.168.16.1/20", 0xa43e, 0xa43d}, {"192.168.31.254/20", 0xb43b, 0xa43d},
      {"10.1.0.5/24", 0x7939, 0x7934},     {"10.1.0.254/24", 0x7a32, 0x7934},
      {"10.2.0.5/24", 0x7d9f, 0x7d9a},     {"192.0.2.0/31", 0xb90b, 0xb90b},
      {"192.0.2.1/31", 0xb90c, 0xb90b},    {"198.51.100.7/32", 0x0490, 0x0490}};
  for (const auto& [address, lid, sm_lid] : vectors) {
    ibv_port_attr seen{};
    ASSERT_EQ(roce_at(address)->query(seen), 0);
    EXPECT_EQ(std::tuple(seen.lid, seen.sm_lid, seen.lmc), std::tuple(lid, sm_lid, 0)) << address;
  }
}

TEST(SubnetTest, EachHostHasItsOwnUnicastLidAndNoOtherLidDecodes) {
  std::mt19937 random(1);
  for (const auto& [length, hosts] :
       {std::pair(8, 49150), {16, 49150}, {17, 32766}, {24, 254}, {30, 2}, {31, 2}, {32, 1}}) {
    const Subnet subnet(random(), length);
    int decoded = 0;
    for (int lid = 0; lid <= UINT16_MAX; ++lid) {
      const std::optional<Address> address = subnet.address_of(lid);
      if (!address) continue;
      ++decoded;
      ASSERT_TRUE(lid >= 1 && lid <= 0xBFFF && subnet.lid_of(*address) == lid) << subnet.name();
    }
    EXPECT_EQ(decoded, hosts) << subnet.name();
  }
}

TEST_F(PortTest, ALidBecomesARoutableAddressFromTheBestGid) {
  const auto port = open_only(FakePort::roce({"2001:db8::5", "", "10.1.0.5/24"}));
  ibv_ah_attr address = to_lid(port->lid() + 1);
  ASSERT_EQ(port->complete_address(address), PortError::kNone);
  EXPECT_EQ(Address::of(address.grh.dgid).text(), "10.1.0.6");
  EXPECT_EQ(std::tuple(address.is_global, address.grh.sgid_index, address.grh.hop_limit),
            std::tuple(1, 7, 64));
  EXPECT_EQ(port->attributes().max_mtu, IBV_MTU_1024);
  EXPECT_EQ(port->path_mtu(IBV_MTU_4096), IBV_MTU_1024);
  EXPECT_EQ(port->path_mtu(IBV_MTU_256), IBV_MTU_256);
  ASSERT_EQ(port->gids().size(), 8U);
  EXPECT_TRUE(Address::of(port->gids()[4]).is_zero());
  EXPECT_THAT(unreachable(*port, 0), HasSubstr("GRH"));
  EXPECT_THAT(unreachable(*port, 0xC001), HasSubstr("multicast"));
}

TEST_F(PortTest, AProgramKeepsItsOwnGrh) {
  ibv_ah_attr address = to_lid(0);
  address.is_global = 1;
  address.grh = {Address::parse("fe80::2")->gid(), 3, 1, 5, 6};
  ASSERT_EQ(roce_at("10.1.0.5/24")->complete_address(address), PortError::kNone);
  EXPECT_EQ(Address::of(address.grh.dgid).text(), "fe80::2");
  EXPECT_EQ(std::tuple(address.grh.flow_label, address.grh.sgid_index, address.grh.hop_limit,
                       address.grh.traffic_class),
            std::tuple(3, 1, 5, 6));
}

TEST_F(PortTest, TheGidIndexCanBeSet) {
  set("VAPI_GID_INDEX", "4");
  const auto gid = open_only(FakePort::roce({"10.1.0.5/24", "10.2.0.5/24"}))->source_gid();
  EXPECT_EQ(std::tuple(Address::of(gid.gid).text(), gid.gid_type),
            std::tuple("10.2.0.5", IBV_GID_TYPE_ROCE_V1));
  set("VAPI_GID_INDEX", "0");
  EXPECT_THAT(refusal(PortError::kUnusable), HasSubstr("VAPI_GID_INDEX is no IPv4 address"));
  for (const char* bad : {"6", "-1", "x"}) {
    set("VAPI_GID_INDEX", bad);
    EXPECT_THAT(refusal(PortError::kBadSetting), HasSubstr("names no GID"));
  }
}

TEST_F(PortTest, HostsOfTwoSubnetsRefuseEachOtherUntilTheyShareAMap) {
  const std::uint16_t first = roce_at("10.1.0.5/24")->lid();
  const std::uint16_t second = roce_at("10.2.0.5/24")->lid();
  EXPECT_NE(first, second);
  EXPECT_THAT(unreachable(*roce_at("10.1.0.5/24"), second), names_both_cures());
  EXPECT_THAT(unreachable(*roce_at("10.2.0.5/24"), first), names_both_cures());

  set_map("1 10.1.0.5\n2 10.2.0.5\n");
  EXPECT_EQ(roce_at("10.1.0.5/24")->lid(), 1);
  EXPECT_EQ(resolve(*roce_at("10.1.0.5/24"), 2), "10.2.0.5");
  EXPECT_EQ(resolve(*roce_at("10.2.0.5/24"), 1), "10.1.0.5");
  EXPECT_THAT(unreachable(*roce_at("10.2.0.5/24"), 3), HasSubstr("no host in the LID map"));
}

TEST_F(PortTest, ASubnetSettingJoinsRoutedHostsAndPicksThePort) {
  set("VAPI_SUBNET", "10.1.7.7 / 16");
  const std::uint16_t far = roce_at("10.1.2.5/24")->lid();
  EXPECT_EQ(resolve(*roce_at("10.1.1.5/32"), far), "10.1.2.5");
  nics = {{"mlx5_0", {FakePort::roce({"192.168.0.5/24"})}}};
  EXPECT_THAT(refusal(PortError::kUnusable), HasSubstr("is outside the subnet 10.1.0.0/16"));
  nics.push_back({"mlx5_1", {FakePort::roce({"10.1.1.5/24"})}});
  EXPECT_THAT(chosen(), ElementsAre("mlx5_1:1"));
  for (const char* bad : {"10.1.0.0", "10.1.0.0/33", "10.1/16", "2001:db8::/32"}) {
    set("VAPI_SUBNET", bad);
    EXPECT_THAT(refusal(PortError::kBadSetting), HasSubstr("such as 10.1.0.0/16"));
  }
}

TEST_F(PortTest, APortThatFitsNoLidNamesTheCures) {
  for (const char* address : {"172.16.191.255/16", "2001:db8::5", "10.9.9.9"}) {
    nics = {{"mlx5_0", {FakePort::roce({address})}}};
    EXPECT_THAT(refusal(PortError::kUnusable), names_both_cures()) << address;
  }
}

TEST_F(PortTest, AMapIsReadAsPeopleWriteIt) {
  set_map(
      "\xEF\xBB\xBF# LID address\r\n\r\n  0X1f\t2001:DB8::5  # here\r\n010, 2001:db8::6\r\n"
      "49151 0000:0000:0000:0000:0000:ffff:0a01:0005");
  const auto port = roce_at("2001:db8::5");
  EXPECT_EQ(std::tuple(port->lid(), port->attributes().sm_lid, port->source_gid().gid_index),
            std::tuple(31, 10, 3));
  EXPECT_EQ(resolve(*port, 10), "2001:db8::6");
  EXPECT_THAT(unreachable(*port, 0xBFFF), HasSubstr("cannot reach 10.1.0.5 from 2001:db8::5"));
}

TEST_F(PortTest, ABadMapIsRefusedWithItsLine) {
  nics = {{"mlx5_0", {FakePort::roce({"10.1.0.5/24"})}}};
  const std::pair<std::string, std::string> cases[] = {
      {"0 10.1.0.6", "\"0\" is not a LID"},
      {"0xc000 10.1.0.6", "\"0xc000\" is not a LID"},
      {"10.1.0.6 2", "\"10.1.0.6\" is not a LID"},
      {"2", "\"\" is not a host's"},
      {"2 node2", "\"node2\" is not a host's"},
      {"2 224.0.0.1", "\"224.0.0.1\" is not a host's"},
      {"2 10.1.0.6 node2", "\"node2\" follows"},
      {std::string("2\0 \0", 4), "save the file as UTF-8"},
      {"0x1 10.1.0.6", "LID 0x1 is on line 1 already"},
      {"2 ::ffff:10.1.0.5", "10.1.0.5 is on line 1 already"}};
  for (const auto& [line, message] : cases) {
    set_map("1 10.1.0.5\n\n" + line);
    EXPECT_THAT(refusal(PortError::kBadSetting), HasSubstr("lids:3 (VAPI_LID_MAP): " + message));
  }
  set_map("1 10.1.0.5 # only CR\r2 10.1.0.6\r");
  EXPECT_THAT(refusal(PortError::kBadSetting), HasSubstr("with LF or CRLF"));
  set_map("# nothing\n");
  EXPECT_THAT(refusal(PortError::kBadSetting), HasSubstr("is empty"));
  set_map("1 10.1.0.6\n");
  EXPECT_THAT(refusal(PortError::kBadSetting), HasSubstr("add a line for 10.1.0.5"));
  set("VAPI_LID_MAP", directory / "absent");
  EXPECT_THAT(refusal(PortError::kBadSetting), HasSubstr("No such file"));
  set("VAPI_LID_MAP", directory);
  EXPECT_THAT(refusal(PortError::kBadSetting), HasSubstr("not a regular file"));
}

TEST_F(PortTest, ADatagramsSenderIsReadFromEitherKindOfHeader) {
  const auto port = roce_at("10.1.0.5/24");
  ibv_wc completion{};
  completion.wc_flags = IBV_WC_GRH;
  ibv_grh grh{};
  grh.sgid = Address::parse("10.1.0.6")->gid();
  EXPECT_EQ(port->sender_lid(completion, &grh), port->lid() + 1);
  EXPECT_EQ(port->sender_lid(completion, nullptr), 0);

  char unaligned[1 + sizeof grh];
  std::memset(unaligned, 0x60, sizeof unaligned);  // Junk that starts as a GRH does.
  iphdr header{};
  header.version = 4;
  header.protocol = IPPROTO_UDP;
  for (const auto& [sender, lid] : {std::pair("10.1.0.7", port->lid() + 2), {"10.2.0.7", 0}}) {
    header.saddr = htonl(Address::parse(sender)->ipv4());
    std::memcpy(&unaligned[21], &header, sizeof header);
    EXPECT_EQ(port->sender_lid(completion, &unaligned[1]), lid);
  }
}

}  // namespace
}  // namespace verbs_backend
