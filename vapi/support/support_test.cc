#define MTL_MODULE demo
#define MAX_ERROR 2

#include <gmock/gmock.h>
#include <mosal.h>
#include <mpga.h>

#include <chrono>
#include <fstream>
#include <string>
#include <thread>

namespace {

using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::internal::CaptureStderr;
using ::testing::internal::GetCapturedStderr;

void set_mtl_log(const std::string& words) {
  setenv("MTL_LOG", words.c_str(), 1);
  mtl_common_cleanup();
}

// What four messages of different layers, types and severities print.
std::string log_samples() {
  CaptureStderr();
  mtl_log("ib", mtl_log_error, '1', "%s\n", "a");
  mtl_log("ib", mtl_log_error, '4', "b\n");
  mtl_log("my_sm", mtl_log_error, '1', "c\n");
  mtl_log("ib", mtl_log_debug, '2', "d\n");
  return GetCapturedStderr();
}

TEST(MtlLog, WritesWhatTheVariableEnables) {
  for (const auto& [words, printed] : {
           std::pair{"", ""},
           {"error:12", "ib(1): a\nmy_sm(1): c\n"},
           {" Error:4\tDEBUG:2\r\n", "ib(4): b\nib(2): d\n"},
           {"debug: trace:", "ib(2): d\n"},
           {"my_sm_error:1", "my_sm(1): c\n"},
           {"ib_error:4 error:1", "ib(4): b\nmy_sm(1): c\n"},
       }) {
    set_mtl_log(words);
    EXPECT_EQ(log_samples(), printed) << words;
  }
}

TEST(MtlLog, NamesABadWordOrFileAndKeepsTheRest) {
  set_mtl_log("eror:1 file:/no/such/folder/log debug:2");
  const std::string printed = log_samples();
  EXPECT_THAT(printed, HasSubstr("ignoring \"eror:1\""));
  EXPECT_THAT(printed, HasSubstr("\"/no/such/folder/log\": No such file"));
  EXPECT_THAT(printed, HasSubstr("ib(2): d\n"));
}

TEST(MtlLog, AppendsToAFile) {
  const std::string path = ::testing::TempDir() + "mtl.log";
  std::ofstream(path) << "earlier\n";
  set_mtl_log("debug:2 file:" + path);
  EXPECT_EQ(log_samples(), "");
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  EXPECT_EQ(text, "earlier\nib(2): d\n");
}

TEST(MtlLog, AProgramCanEnableItsOwnLayer) {
  set_mtl_log("");
  char layer[] = "ib";
  char info[] = "error:1";
  mtl_log_set(layer, info);
  EXPECT_EQ(log_samples(), "ib(1): a\n");
}

TEST(MtlLog, MacrosCompileInTheLevelsAskedForAndKeepErrno) {
  set_mtl_log("error: debug: file:/no/such/folder/log");
  CaptureStderr();
  errno = EBUSY;
  MTL_ERROR2(MT_FLFMT("%d"), 42);
  EXPECT_EQ(errno, EBUSY);
  MTL_ERROR3(__FUNCTION__ ": above MAX_ERROR\n");
  MTL_DEBUG1(__FUNCTION__ ": no MAX_DEBUG\n");
  EXPECT_THAT(GetCapturedStderr(),
              MatchesRegex(".*\ndemo\\(2\\): .*support_test.cc\\[[0-9]+\\]: 42\n"));
}

TEST(MtlCommon, NamesResults) {
  EXPECT_STREQ(mtl_strerror_sym(MT_EI2PINHI), "MT_EI2PINHI");
  EXPECT_STREQ(mtl_strerror(MT_ENODEV), "No such device");
  EXPECT_STREQ(mtl_strerror_sym(static_cast<call_result_t>(-99)), "MT_UNKNOWN_ERROR");
  EXPECT_STREQ(MT_strbus(PCI), "PCI");
}

TEST(MtlCommon, BasenameCutsOnlyTheFirstFolder) {
  EXPECT_STREQ(mtl_basename("a/b/c.c"), "b/c.c");
  EXPECT_STREQ(mtl_basename("c.c"), "c.c");
}

TEST(Mosal, TheCounterAdvancesAtTheStatedRate) {
  using Clock = std::chrono::steady_clock;
  const auto rate = static_cast<double>(MOSAL_get_counts_per_sec());
  const auto start = Clock::now();
  const u_int64_t first = MOSAL_get_time_counter();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const double counted = static_cast<double>(MOSAL_get_time_counter() - first) / rate;
  const std::chrono::duration<double> at_most = Clock::now() - start;
  EXPECT_GT(counted, 0.050 * 0.99);
  EXPECT_LT(counted, at_most.count() * 1.01);
}

TEST(Mpga, SaysThatItDecodesNothing) {
  CaptureStderr();
  EXPECT_EQ(MPGA_print_pkt(nullptr), MT_ENOSYS);
  EXPECT_THAT(GetCapturedStderr(), HasSubstr("not supported"));
}

}  // namespace
