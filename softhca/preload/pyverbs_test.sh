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
# These need one vendor's hardware, the kernel's connection manager, or a kernel context to share.
rm -f tests/test_*{mlx5,efa,cuda,rdmacm,shared_pd}*.py
LD_PRELOAD=$preload /usr/bin/python3 tests/run_tests.py --dev softhca0 -v 2>&1 | tee log
# A device that refused everything would skip its way to success.
(($(grep -c '\.\.\. ok$' log) >= 85))
