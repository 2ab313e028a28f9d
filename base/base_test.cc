#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cerrno>
#include <fstream>
#include <thread>

#include "base/biased_lock.h"
#include "base/log.h"
#include "base/settings.h"

namespace base {
namespace {

using testing::HasSubstr;

std::optional<std::string> device_in(const std::string& contents) {
  const std::string path = testing::TempDir() + "vapi.conf";
  std::ofstream(path) << contents;
  return setting("VAPI_DEVICE", path.c_str());
}

TEST(Settings, FileIsReadAsPeopleTypeIt) {
  unsetenv("VAPI_DEVICE");
  for (const char* contents :
       {"VAPI_DEVICE=mlx5_0", "\n# ports\r\n\r\n  vapi_device = mlx5_0 \r\n",
        "\xEF\xBB\xBFVAPI_DEVICE=mlx5_0\n", "export VAPI_DEVICE=\"mlx5_0\" # the fast one\n",
        "VAPI_DEVICE='mlx5_0'\n", "VAPI_DEVICE=rxe0\nVAPI_DEVICE=mlx5_0\t# the last wins\n"}) {
    EXPECT_EQ(device_in(contents), "mlx5_0") << contents;
  }
  EXPECT_EQ(device_in("VAPI_DEVICE= # none\n"), std::nullopt);
}

TEST(Settings, EnvironmentWinsUnlessEmpty) {
  setenv("VAPI_DEVICE", " rxe0 ", 1);
  EXPECT_EQ(device_in("VAPI_DEVICE=mlx5_0"), "rxe0");
  setenv("VAPI_DEVICE", "", 1);
  EXPECT_EQ(device_in("VAPI_DEVICE=mlx5_0"), "mlx5_0");
}

TEST(Settings, BadLinesAreReportedByNumberAndSkipped) {
  unsetenv("VAPI_DEVICE");
  testing::internal::CaptureStderr();
  EXPECT_EQ(device_in("VAPI_DEVICE rxe0\nVAPI_DEVISE=rxe0\nVAPI_DEVICE=mlx5_0\n"), "mlx5_0");
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::AllOf(HasSubstr("vapi.conf:1 "), HasSubstr("vapi.conf:2 ")));
}

TEST(Settings, BareCarriageReturnsAreNamed) {
  unsetenv("VAPI_DEVICE");
  testing::internal::CaptureStderr();
  EXPECT_EQ(device_in("# ports\rVAPI_DEVICE=mlx5_0\r"), std::nullopt);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("bare CR"));
}

TEST(Log, EachDistinctErrorIsPrintedOnceAndErrnoSurvives) {
  testing::internal::CaptureStderr();
  errno = EPERM;
  for (const int port : {1, 1, 2, 1}) log_error("port %d: %m", port);
  log_info("below the default level");
  EXPECT_EQ(errno, EPERM);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "vapi: port 1: Operation not permitted\nvapi: port 2: Operation not permitted\n");
}

TEST(BiasedLock, ExcludesWhileTheBiasComesAndGoes) {
  constexpr long kVisits = 200;
  BiasedLock lock;
  long total = 0;
  std::atomic<bool> done = false;
  std::thread visitor([&] {
    for (long i = 0; i < kVisits; ++i) {
      std::this_thread::sleep_for(std::chrono::microseconds(300));
      const BiasedLock::Guard guard(lock);
      const long before = total;
      std::this_thread::yield();
      total = before + 1;
    }
    done = true;
  });
  long own = 0;
  for (; !done; ++own) {
    const BiasedLock::Guard guard(lock);
    ++total;
  }
  visitor.join();
  EXPECT_EQ(total, own + kVisits);
}

}  // namespace
}  // namespace base
