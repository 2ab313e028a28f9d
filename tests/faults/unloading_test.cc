// Programs that load libvapi.so as a plug-in, and unload it without cleaning up.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <vapi.h>

#include "tests/faults/process.h"
#include "tests/support/check.h"
#include "tests/support/wait.h"

#define LOADED(library, name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

namespace tests {
namespace {

void* load() {
  void* const library = dlopen(getenv("LIBVAPI"), RTLD_NOW);
  if (library == nullptr) require(false, dlerror());
  return library;
}

TEST(Unloading, LeavesTheThreadsTheirCodeAndTheAdapterOpen) {
  const Holdings before = Holdings::now();
  void* library = load();
  EXPECT_EQ(Holdings::now(), before) << "loading alone has done something";

  VAPI_hca_id_t name = "InfiniHost0";
  VAPI_hca_hndl_t hca;
  EVAPI_async_handler_hndl_t handler;
  ASSERT_OK(LOADED(library, EVAPI_get_hca_hndl)(name, &hca));
  ASSERT_OK(LOADED(library, EVAPI_set_async_event_handler)(
      hca, [](auto...) {}, nullptr, &handler));
  ASSERT_EQ(dlclose(library), 0);
  std::this_thread::sleep_for(kQuietTime);

  library = load();
  EXPECT_OK(LOADED(library, EVAPI_clear_async_event_handler)(hca, handler));
  EXPECT_OK(LOADED(library, EVAPI_release_hca_hndl)(hca));
  EXPECT_EQ(dlclose(library), 0);
  expect_return_to(before);
}

}  // namespace
}  // namespace tests
