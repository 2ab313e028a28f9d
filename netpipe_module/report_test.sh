#!/bin/bash
# The table's units, and a plot whose name would be a command to gnuplot or a shell.
set -euo pipefail
report=$PWD/netpipe_module/report
cd "$TEST_TMPDIR"
plot="it's \`false\` \"a\"; plot.png"

printf '%s\n' '1 76.293945 0.00000010' '3 200 0.00000011' '1048576 80000 0.00010000' >a=b
diff -w <("$report" a=b "$plot" | tail -n +3) - <<<$'1 0.100 10.0\n1048576 100.000 10485.8'
[[ $(head -c 4 "$plot") == ?PNG ]]

echo '8 100 0.00000061' >single
"$report" single single.png
[[ -s single.png ]]
