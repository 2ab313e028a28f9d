#!/bin/bash
# Usage: building_test.sh TARBALL
# How old programs are configured, compiled and loaded. Each function is named for one habit.
set -euo pipefail
prefix=$TEST_TMPDIR/prefix
mkdir "$prefix"
tar -xf "$1" --strip-components=1 -C "$prefix"
cd "$TEST_TMPDIR"
export LD_LIBRARY_PATH=$prefix/lib

# build [FLAG...]: compiles standard input to ./program.
build() { cc -std=gnu89 -Werror -xc - -xnone -I "$prefix/include" -L "$prefix/lib" -o program "$@"; }

# What autoconf does to find a function in a library.
probe() { build "$2" <<<"char $1(); int main() { return $1(); }"; }

habit_uses_fast_memory_regions_if_a_link_test_finds_them() {
  probe VAPI_register_mr -lvapi
  for call in alloc map unmap free; do
    if probe "EVAPI_${call}_fmr" -lvapi 2>/dev/null; then return 1; fi
  done
}

habit_probes_for_a_symbol_of_libmpga_and_includes_its_header() {
  probe MPGA_print_pkt -lmpga
  build <<<$'#include <mpga.h>\nint main() { return 0; }'
}

habit_uses_internals_of_mosal_if_it_finds_their_header() {
  [[ -z $(find -L "$prefix" -name wrap_common.h) ]]
}

habit_looks_in_lib64_and_follows_vstat_to_its_home() {
  [[ $prefix/lib64/libvapi.so -ef $prefix/lib/libvapi.so && -x $prefix/bin/vstat ]]
  [[ $(dirname "$(realpath "$prefix/bin/vstat")")/../include/vapi.h -ef $prefix/include/vapi.h ]]
}

habit_opens_libmosal_with_dlopen() {
  build -ldl <<'END'
#include <dlfcn.h>
int main() {
  void *library = dlopen("libmosal.so", RTLD_LAZY);
  int (*close_it)() = dlsym(library, "mosal_ioctl_close");
  int (*open_it)() = dlsym(library, "mosal_ioctl_open");
  return !library || close_it() || open_it();
}
END
  ./program
}

habit_forks_into_the_background_after_loading() {
  build -lvapi -lmosal <<'END'
#include <dirent.h>
#include <mosal.h>
#include <stdio.h>
#include <unistd.h>
#include <vapi.h>
static int entries(const char *path) {
  int count = -2;
  DIR *folder = opendir(path);
  while (readdir(folder)) ++count;
  closedir(folder);
  return count;
}
int main() {
  VAPI_hca_hndl_t hca;
  printf("%d %d ", entries("/proc/self/task"), entries("/proc/self/fd"));
  fflush(stdout);
  if (daemon(1, 1)) return 1;
  MOSAL_user_lib_init();
  printf("%d", EVAPI_get_hca_hndl("InfiniHost0", &hca));
  return 0;
}
END
  local inherited
  inherited=$(find /proc/self/fd/ -mindepth 1 | wc -l)
  read -r threads descriptors result <<<"$(./program)"
  ((threads == 1 && descriptors <= inherited)) && [[ $result == 0 ]]
}

habit_includes_one_header_inside_extern_c() {
  for header in vapi.h evapi.h; do
    c++ -Werror -xc++ - -I "$prefix/include" -L "$prefix/lib" -lvapi -o program <<END
extern "C" {
#include <$header>
#include <mosal.h>
}
#include <iostream>
int main() { return VAPI_close_hca(VAPI_INVAL_HNDL) == VAPI_OK || EVAPI_release_hca_hndl(99) == VAPI_OK; }
END
    ./program
  done
}

habit_has_its_own_true_false_and_names_like_ours() {
  build <<'END'
#include <evapi.h>
#include <vapi_common.h>
#define MAX_DEBUG 3
bool true = 1, false = 0;
enum { VAPI_PORT, VAPI_MTU, IB_SEND, IB_MTU };
int main() { return true == false; }
END
}

habit_of_netpipe_takes_the_mtus_from_ib_defs_alone() {
  build <<<$'#include <ib_defs.h>\nIB_mtu_t mtus[] = {MTU256, MTU4096};\nint main() { return 0; }'
}

habit_of_osmtest_pastes_its_function_name_into_log_macros() {
  build <<'END'
#include <vapi_common.h>
static VAPI_ret_t check(IN VAPI_ret_t ret, OUT bool *passed) {
  MTL_ERROR1(__FUNCTION__ ": failed\n");
  MTL_DEBUG4(__FUNCTION__ ": %d\n", ret);
  VAPI_CHECK_RET;
  *passed = TRUE;
  return VAPI_OK;
}
int main() {
  bool passed = FALSE;
  return check(VAPI_EBUSY, &passed) != VAPI_EBUSY || passed || check(VAPI_OK, &passed) || !passed;
}
END
  ./program
}

for habit in $(compgen -A function habit_); do
  echo "$habit"
  "$habit"
done
