#!/bin/sh
# Runs a program under memcheck, and fails on any error or leak.
exec valgrind --quiet --error-exitcode=1 --leak-check=full --show-leak-kinds=definite \
  --errors-for-leak-kinds=definite --suppressions=tests/faults/valgrind.supp "$@"
