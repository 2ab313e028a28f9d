#!/bin/bash
# Usage: tools_test.sh SCENARIO
# The installed tools, with each other and with Debian's unmodified verbs programs.
set -euo pipefail
# shellcheck source=tools/pair.sh
source tools/pair.sh
prefix=$(readlink -f packaging/prefix)
[[ ! -L $prefix/bin/vstat ]] || prefix=$(dirname "$(dirname "$(readlink -f "$prefix/bin/vstat")")")
PATH=$prefix/bin:$PATH
cd "$(mktemp -d -p "${TEST_TMPDIR:-${TMPDIR:-/tmp}}")"
trap 'jobs -p | xargs --no-run-if-empty kill 2>/dev/null' EXIT

# holds FILE PATTERN...
holds() {
  local pattern
  for pattern in "${@:2}"; do
    grep -Eq -- "$pattern" "$1" || { echo "no '$pattern' in:"; cat "$1"; exit 1; }
  done
}

# refuses PATTERN COMMAND...
refuses() {
  if "${@:2}" &>out; then echo "succeeded: ${*:2}"; exit 1; fi
  holds out "$1"
}

# Stock programs address by GID on RoCE, and in the guest the two ends have a device each.
case $TEST_DEVICE in
  rxe) near="-d rxe0" far="-d rxe1" gid="-g 1" ;;
  mlx5-roce) near="" far="" gid="-g 3" ;;
  *) near="" far="" gid="" ;;
esac

# bounce SERVER CLIENT OPTIONS: 20 exchanges of 1000 bytes.
bounce() {
  pair "$1 $near -p PORT -n 20 -s 1000 $3" "$2 $far -p PORT -n 20 -s 1000 $3 127.0.0.1"
  local log
  for log in server.log client.log; do
    holds $log '^40000 bytes in [0-9.]+ seconds = [0-9.]+ Mbit/sec$'
    if grep invalid $log; then exit 1; fi
  done
}

command_lines() {
  local tool
  for tool in vstat vapi-run vapi-pingpong cc-pingpong; do
    $tool --help >out
    holds out "^Usage: $tool "
    $tool --version >out
    holds out "^$tool \(vapi-compat\) [0-9.]+$"
    refuses 'see --help' $tool --no-such-option
  done
  refuses 'from 16 to' cc-pingpong -s 15
  refuses 'not "1k"' vapi-pingpong -n 1k
  refuses '256, 512' vapi-pingpong -m 1000
  refuses 'rc, uc or ud' vapi-pingpong --transport rd
  refuses 'one argument too many' vapi-pingpong 127.0.0.1 127.0.0.1
  refuses 'longer than the port' vapi-pingpong --transport ud -s 4097
  refuses 'has no GID 9' vapi-pingpong -g 9
  for tool in vapi-pingpong cc-pingpong; do
    refuses 'cannot open InfiniHost1' $tool -d InfiniHost1
    refuses 'has no port 2' $tool -d softhca0 -i 2
  done
}

status() {
  vstat >out
  holds out '^hca_id=InfiniHost0$' "device +$VAPI_DEVICE:1" 'port_state +(active|PORT_ACTIVE)' \
    'max_qp_ous_wr +[1-9]'
  case $TEST_DEVICE in
    rxe)
      holds out 'RoCE v2, LIDs from the subnet 192.0.2.0/24' 'gid +192.0.2.1 ' 'not in use: rxe1:1'
      (ulimit -l 8192 && vstat) >out
      holds out 'warning: .ulimit -l.'
      ;;
    mlx5-roce) holds out 'RoCE v2' 'port_lid +0x71db' 'gid +127.0.0.1 \(index 3\)' 'max_mtu +1024' ;;
    *) holds out 'link_layer +InfiniBand' ;;
  esac
  VAPI_DEVICE=$VAPI_DEVICE,softhca0 vstat >out
  holds out '^hca_id=InfiniHost1$'
  VAPI_LOG=off VAPI_DEVICE=absent0 refuses 'this host lacks' vstat
}

running() {
  vapi-run env >out
  holds out "^LD_LIBRARY_PATH=$prefix/lib"
  vapi-run ibv_devices >out
  if [[ $TEST_DEVICE == rxe ]]; then
    holds out rxe0
    env -u VAPI_DEVICE vapi-run ibv_devices >out
    holds out rxe0
    VAPI_DEVICE=softhca0 vapi-run ibv_devices >out
  fi
  holds out softhca0

  mkdir -p "a space/bin"
  cp "$prefix/bin/vapi-run" "a space/bin"
  ln -s "$prefix/lib" "a space/lib"
  ln -s "a space/bin/vapi-run" link
  VAPI_DEVICE=softhca0 ./link ibv_devinfo -v >out
  holds out 'hca_id:.*softhca0' PORT_ACTIVE 'GID\[  0\]'

  local status=0
  vapi-run sh -c 'exit 7' --help || status=$?
  ((status == 7))
  refuses 'cannot run no-such-command' vapi-run no-such-command
}

our_pairs() {
  local options
  for options in "-c" "-e -r 1" "-c --transport uc" "-c --transport ud -r 3"; do
    bounce vapi-pingpong vapi-pingpong "$options"
    holds client.log '^20 iters in [0-9.]+ seconds = [0-9.]+ usec/iter$'
  done
  bounce cc-pingpong cc-pingpong ""
  bounce cc-pingpong cc-pingpong "-r 1"
}

mixed_pairs() {
  local transport
  for transport in rc uc ud; do
    bounce "vapi-pingpong --transport $transport" "vapi-run ibv_${transport}_pingpong" "-c $gid"
    bounce "vapi-run ibv_${transport}_pingpong" "vapi-pingpong --transport $transport" "-c $gid"
  done
}

lost_peers() {
  local tool
  for tool in vapi-pingpong "vapi-pingpong -e" "vapi-pingpong --transport ud" cc-pingpong; do
    start_pair "$tool -p PORT -n 2000000000 --timeout 2" "$tool -p PORT -n 2000000000 127.0.0.1"
    until grep -q remote client.log; do kill -0 "$client"; sleep 0.05; done
    kill "$client"
    if wait "$server"; then exit 1; fi
    holds server.log 'the peer (has )?(died|gone)'
  done
  refuses 'cannot reach a server' vapi-pingpong -p "$port" 127.0.0.1
  refuses 'cannot reach a server' cc-pingpong -p "$port" 127.0.0.1
  refuses 'same kind of ping-pong' pair "vapi-pingpong -p PORT" "cc-pingpong -p PORT 127.0.0.1"
}

stock_pingpongs() {
  local options transport
  for options in "" -c -e -t -N -o; do
    bounce "vapi-run ibv_rc_pingpong" "vapi-run ibv_rc_pingpong" "$options $gid"
  done
  for transport in uc ud srq; do
    bounce "vapi-run ibv_${transport}_pingpong" "vapi-run ibv_${transport}_pingpong" "-c $gid"
  done
}

perftest() {
  local tool
  for tool in ib_{send,write,read,atomic}_{lat,bw}; do
    pair "vapi-run $tool -F -n 20 -p PORT" "vapi-run $tool -F -n 20 -p PORT 127.0.0.1"
    holds client.log '^ [0-9]+ +20 +[0-9.]+'
  done
}

# Gives the guest's two devices a second address each, in subnets of their own.
two_subnets() {
  ip address add 10.1.0.5/24 dev veth0
  ip address add 10.2.0.5/24 dev veth1
  ip route add 10.2.0.5 dev veth0
  ip route add 10.1.0.5 dev veth1
  trap 'ip address del 10.1.0.5/24 dev veth0; ip address del 10.2.0.5/24 dev veth1
    ip route del 10.2.0.5; ip route del 10.1.0.5' EXIT
  until ibv_devinfo -v | grep -c '::ffff:10\.[12]\.0\.5' | grep -qx 2; do sleep 0.1; done
  VAPI_GID_INDEX=2 refuses 'LID 0x7d9f names no host in the subnet 10.1.0.0/24.*VAPI_LID_MAP' \
    pair "vapi-pingpong $near -p PORT" "vapi-pingpong $far -p PORT 127.0.0.1"
  printf '1 10.1.0.5\n2 10.2.0.5\n' >lids
  VAPI_LID_MAP=lids bounce vapi-pingpong vapi-pingpong -c
  holds client.log 'remote address: LID 0x0001'
}

"$1"
