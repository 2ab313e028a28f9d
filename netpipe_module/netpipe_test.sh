#!/bin/bash
# Usage: netpipe_test.sh SCENARIO
# Unchanged NetPIPE against itself and against its verbs module. Each scenario is a function.
set -euo pipefail
module=$PWD/netpipe_module
prefix=$PWD/packaging/prefix
receiver=$module/NPib transmitter=$module/NPib
cd "$TEST_TMPDIR"

# Every pair of transfer and completion type that NetPIPE accepts.
modes=({send_recv,send_recv_with_imm,rdma_write_with_imm}:{local_poll,vapi_poll,event}
  rdma_write:local_poll)

# NetPIPE exits with 0 after some refusals, so the output has to show the last size too.
reached() {
  [[ $(awk 'END {print $1}' np.out) == "$1" ]] || { echo "did not reach $1 bytes"; exit 1; }
}

# run LAST_SIZE OPTION...
run() {
  echo "NetPIPE ${*:2}"
  rm -f np.out
  "$module/run_pair" "$receiver" "$transmitter" "${@:2}" &>log || { tail -n 30 log; exit 1; }
  reached "$1"
}

# Only with -I does the receive buffer not hold the pattern already. The sizes are 2^n + 1.
check_payloads() { run "$1" -i -I -u "$1" -n "$2" -t "${3%:*}" -c "${3#*:}"; }

integrity() {
  local mode repeats=4
  [[ $TEST_DEVICE != rxe ]] || export RECEIVER_DEVICE=rxe1 repeats=2
  for mode in "${modes[@]}"; do check_payloads 1048577 $repeats "$mode"; done
}

deep_queues() {
  run 1 -u 1 -p 0 -n 200000   # More unsignalled sends than the 50000 that the queue holds.
  run 1 -u 1 -p 0 -n 45000 -B # More receives at once than a NIC holds.
}

bursts() {
  local few=(-l 1024 -u 4096 -p 0 -n 100)
  run 4096 "${few[@]}" -B
  run 8192 "${few[@]}" -2 -B -I # Both directions count.
  run 4096 "${few[@]}" -s -B -c vapi_poll
}

against_verbs() {
  local mode
  printf '#!/bin/bash\nexec %q %q "$@"\n' "$prefix/bin/vapi-run" "$module/NPibv" >NPibv
  chmod +x NPibv
  # NPibv polls memory only for plain writes, and its event mode passes a null channel.
  for mode in {send_recv,send_recv_with_imm,rdma_write_with_imm}:vapi_poll rdma_write:local_poll; do
    receiver=./NPibv check_payloads 65537 3 "$mode"
    transmitter=./NPibv check_payloads 65537 3 "$mode"
  done
}

# Runs in each of two guests, with no setting at all.
two_hosts() {
  local options=(-i -I -u 1048577 -n 2)
  [[ $GUEST_ROLE == second ]] || exec "$receiver" "${options[@]}"
  until "$transmitter" "${options[@]}" -h 192.0.2.1 | tee log; do
    grep -q 'Cannot Connect' log
    sleep 0.5
  done
  reached 1048577
}

"$1"
