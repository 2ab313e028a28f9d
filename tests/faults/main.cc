// With TEST_REFUSE_PROCESS_VM set, the tests run as in a container that forbids those calls.
#include <gmock/gmock.h>
#include <sys/syscall.h>

#include "tests/faults/process.h"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  if (getenv("TEST_REFUSE_PROCESS_VM") != nullptr) {
    tests::refuse_system_calls({SYS_process_vm_readv, SYS_process_vm_writev});
  }
  return RUN_ALL_TESTS();
}
