#!/bin/sh
# Runs the tests that need a kernel to be set up for them, which is done only to the guest's.
set -eu
: "${GUEST_ROLE:?run this through scripts/guest}"
faults=$1

restore() { echo 0 >/proc/sys/vm/nr_hugepages; echo 0 >/proc/sys/kernel/yama/ptrace_scope; }
trap restore EXIT

"$faults" --gtest_filter='Threads.*:ThreadsAlone.*:Exit.While*:Exit.From*:Exit.May*'

export VAPI_DEVICE=softhca0
echo 2 >/proc/sys/vm/nr_hugepages
"$faults" --gtest_filter='OwnMemory.MayBe*:OwnMemory.ARegion*:Interrupted.*:Exit.OfTheMain*'
# Level 3 differs from 2 only for root, and cannot be undone.
for scope in 1 2; do
  echo $scope >/proc/sys/kernel/yama/ptrace_scope
  "$faults" --gtest_filter='Hosts.Yama*'
done
