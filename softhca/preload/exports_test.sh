#!/bin/bash
# Usage: exports_test.sh PRELOAD
# No function of the real libibverbs that takes a device or an object is left to it.
set -euo pipefail
functions() { nm -D --defined-only "$1" | awk '$2 == "T" { print $3 }'; }
real=$(ldd "$(type -P ibv_devices)" | awk '/libibverbs/ { print $3 }')
takes_neither='_str$|rate|fork|sysfs|_kern$|register_driver'

functions "$real" | grep -v PRIVATE | sed 's/@.*//' | grep -Ev "$takes_neither" | sort -u >"$TEST_TMPDIR/wanted"
grep -qx ibv_open_device "$TEST_TMPDIR/wanted"
functions "$1" | grep -vx ibv_query_gid_type | sort | diff "$TEST_TMPDIR/wanted" -
