// Checks the shim against the reference model. --test_env=VAPI_TEST_SEED=N starts at another
// episode.
#include <gtest/gtest.h>

#include <cstdlib>

#include "tests/model/episode.h"

namespace tests::model {
namespace {

void run_episodes(u_int32_t deepest, u_int32_t requests, std::uint64_t calls) {
  const char* first = std::getenv("VAPI_TEST_SEED");
  std::uint64_t checked = 0;
  for (std::uint64_t seed = first != nullptr ? std::strtoull(first, nullptr, 10) : 1;
       checked < calls; ++seed) {
    ASSERT_NO_THROW(checked += Episode(seed, deepest, requests).run())
        << "with VAPI_TEST_SEED=" << seed;
  }
  ::testing::Test::RecordProperty("calls", std::to_string(checked));
}

TEST(ModelCheck, ShallowQueues) {
  run_episodes(40, 2000,
               on_device("rxe") ? repetitions(8'000, 200'000) : repetitions(100'000, 5'000'000));
}

// Deeper than any of the modelled NICs can make them.
TEST(ModelCheck, DeepQueues) {
  if (on_device("rxe")) return run_episodes(5000, 15'000, repetitions(10'000, 200'000));
  run_episodes(50'000, 130'000, repetitions(300'000, 5'000'000));
}

}  // namespace
}  // namespace tests::model
