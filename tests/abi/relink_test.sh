#!/bin/bash
# Usage: relink_test.sh PREFIX
# An old object links with the C compiler against the four libraries in every order, shared and
# static, and runs.
set -euo pipefail
lib=$(realpath "$1/lib")
cc -std=gnu89 -Wall -Werror -c tests/abi/old_object.c -o "$TEST_TMPDIR/old.o"
cd "$TEST_TMPDIR"

link_and_run() {
  echo "$*"
  cc old.o -L "$lib" "$@" -lpthread -o program
  [[ $(./program) == "hello 42 6 2004 MT_OK" ]]
}

names=(vapi mtl_common mosal mpga)
for order in {0..3}{0..3}{0..3}{0..3}; do
  [[ $order == *0* && $order == *1* && $order == *2* && $order == *3* ]] || continue
  flags=() archives=()
  for place in {0..3}; do
    name=${names[${order:place:1}]}
    flags+=("-l$name") archives+=("$lib/lib$name.a")
  done
  LD_LIBRARY_PATH=$lib link_and_run "${flags[@]}"
  link_and_run "${archives[@]}"
done
