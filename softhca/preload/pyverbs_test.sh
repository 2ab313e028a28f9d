#!/bin/bash
# Usage: pyverbs_test.sh PRELOAD
# rdma-core's own tests, which Debian ships with python3-pyverbs, on the embedded device.
set -euo pipefail
preload=$(readlink -f "$1")
cd "$TEST_TMPDIR"
suite=/usr/share/doc/rdma-core/tests
if [[ -z $(compgen -G "$suite/run_tests.py*") ]]; then
  echo "SKIPPED: $suite is missing; dpkg is probably set to leave out documentation"
  exit 0
fi
cp -r $suite .
gunzip tests/*.gz
rm -f tests/test_*{mlx5,efa,cuda}*.py # They need one vendor's hardware.
run_tests() { LD_PRELOAD=$preload /usr/bin/python3 tests/run_tests.py --dev softhca0 -v "$@" 2>&1; }

# This one needs a kernel context to share, so it fails. It must not crash.
run_tests -k shared_pd || (($? == 1))
rm tests/test_shared_pd.py
run_tests | tee log
# A device that refused everything would skip its way to success.
(($(grep -c '\.\.\. ok$' log) >= 85))
