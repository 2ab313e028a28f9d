# shellcheck shell=bash
# Runs a server and its client on this host, for tests and benchmarks. A command is one string of
# words, in which PORT stands for a free TCP port. The output goes to server.log and client.log.

PATH=$PATH:/usr/sbin:/sbin
pair_timeout=${pair_timeout:-60}

# Sets $port to one below the range that the kernel gives to outgoing connections.
choose_port() {
  until port=$((20000 + RANDOM % 12000)) && [[ -z $(ss -Htan "sport = $port") ]]; do :; done
}

# start NAME COMMAND: in the background, with $! naming it.
start() {
  local words
  read -ra words <<<"${2//PORT/$port}"
  timeout "$pair_timeout" "${words[@]}" &>"$1.log" &
}

# start_pair SERVER CLIENT: sets $server and $client to their processes.
start_pair() {
  choose_port
  start server "$1"
  server=$!
  until [[ $(ss -Htln "sport = $port") ]] || ! kill -0 $server 2>/dev/null; do sleep 0.02; done
  start client "$2"
  client=$!
}

# pair SERVER CLIENT: succeeds if both do, and otherwise shows what they printed.
pair() {
  local status=0
  start_pair "$1" "$2"
  wait $client || { status=1; kill $server 2>/dev/null || true; }
  wait $server || status=1
  ((status == 0)) || { printf 'failed: %s\n' "$1" "$2"; tail -n 20 server.log client.log; } >&2
  return $status
}
