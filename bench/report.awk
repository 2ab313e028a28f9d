# Turns the samples of `measure` into Markdown: the targets, then every figure. It also writes
# medians.tsv for the plots. A ratio is taken within each round, and then its median.
BEGIN { FS = "\t" }

{
  if (!($2 in unit)) names[++name_count] = $2
  unit[$2] = $4
  sample[$2, $1] = $3
  if ($1 > rounds) rounds = $1
}

# Sets `median` from values[1..count], and returns it as text, with the least and the most.
function summarize(values, count,    i, j, held) {
  for (i = 2; i <= count; i++) {
    held = values[i]
    for (j = i; j > 1 && values[j - 1] > held; j--) values[j] = values[j - 1]
    values[j] = held
  }
  median = (values[int((count + 1) / 2)] + values[int(count / 2) + 1]) / 2
  return short(median) (count > 1 ? " (" short(values[1]) " to " short(values[count]) ")" : "")
}

function short(value) { return sprintf(value >= 100 || value <= -100 ? "%.0f" : "%.3g", value) }

function figure(name,    round, count, values) {
  for (round = 1; round <= rounds; round++) if ((name, round) in sample) values[++count] = sample[name, round]
  return summarize(values, count)
}

function median_of(name) { figure(name); return median }

# Compares two figures with "/" or "-".
function compare(a, operator, b,    round, values) {
  for (round = 1; round <= rounds; round++) {
    values[round] = operator == "/" ? sample[a, round] / sample[b, round] : sample[a, round] - sample[b, round]
  }
  return summarize(values, rounds)
}

function row(what, target, text) { printf "| %s | %s | %s |\n", what, target, text }

function value_row(what, target, name) { if (name in unit) row(what, target, figure(name) " " unit[name]) }

function ratio_row(what, target, a, b) { if (a in unit && b in unit) row(what, target, compare(a, "/", b)) }

# Of NetPIPE series written "a|b", the one that is faster at this size.
function faster(series, size,    rivals, count, i, name, best) {
  count = split(series, rivals, "|")
  for (i = 1; i <= count; i++) {
    name = "netpipe/" rivals[i] "/" size
    if (!(name in unit)) return ""
    if (best == "" || median_of(name) < median_of(best)) best = name
  }
  return best
}

# The time of `theirs` over that of `ours`: the geometric mean over sizes, and the worst size.
function speed_row(what, target, ours, theirs, from_size,
                   i, part, rival, round, logs, count, worst, worst_size, values) {
  for (i = 1; i <= name_count; i++) {
    split(names[i], part, "/")
    if (part[1] != "netpipe" || part[2] != ours || part[3] + 0 < from_size) continue
    if ((rival = faster(theirs, part[3])) == "") continue
    for (round = 1; round <= rounds; round++) logs[round] += log(sample[rival, round] / sample[names[i], round])
    compare(rival, "/", names[i])
    if (count++ == 0 || median < worst) { worst = median; worst_size = part[3] }
  }
  if (count == 0) return
  for (round = 1; round <= rounds; round++) values[round] = exp(logs[round] / count)
  row(what, target, summarize(values, rounds) "; worst " short(worst) " at " worst_size " B")
}

function print_targets(    mpi, sizes, i) {
  mpi = "openmpi|mpich"
  print "| What | Target | Median (least to most) |\n|---|---|---|"
  value_row("The shim in `VAPI_post_sr`", "at most 80", "shim/post_sr")
  value_row("The shim in `VAPI_post_rr`", "at most 80", "shim/post_rr")
  value_row("The shim in `VAPI_poll_cq`, a receive", "at most 80", "shim/poll_receive")
  value_row("The shim in `VAPI_poll_cq`, a send", "at most 80", "shim/poll_send")
  value_row("The shim in `VAPI_poll_cq`, empty", "at most 30", "shim/poll_empty")
  if ("netpipe/NPibv/1" in unit) {
    row("NPib's time less NPibv's at 1 byte", "at most 30", compare("netpipe/write/1", "-", "netpipe/NPibv/1") " ns")
  }
  speed_row("Speed over NPibv's, from 64 KiB", "at least 0.98", "write", "NPibv", 65536)
  speed_row("Speed over the faster MPI's: `send_recv`", "1.3 to 2; worst 1", "send", mpi, 1)
  speed_row("The same: `rdma_write`", "1.3 to 2; worst 1", "write", mpi, 1)
  speed_row("The same: `vapi_poll`", "worst 1", "vapi_poll", mpi, 1)
  speed_row("The same: `-I`", "worst 1", "send-I", "openmpi-I|mpich-I", 1)
  speed_row("Speed over the floor's: `rdma_write`", "worst 0.83", "write", "floor", 1)
  ratio_row("Rate of 8-byte messages over UCX's", "2", "ucx_tag_bw/8", "stream/list:1")
  speed_row("Speed of `-c event` over NPtcp's", "worst 1", "event", "tcp", 1)
  ratio_row("Speed of `EVAPI_poll_cq_block`, answered before it sleeps, over NPtcp's", "1", "netpipe/tcp/8", "pingpong/blocking/8")
  value_row("An idle process", "0", "idle_process")
  value_row("System calls of kernel copy", "1", "kernel/system_calls")
  split("8 65536 1048576", sizes, " ")
  for (i = 1; i in sizes; i++) {
    ratio_row("Time of kernel copy over a bare loop's, " sizes[i] " B", "at most 1.1",
              "kernel/rdma/write/" sizes[i], "bare_kernel_copy/" sizes[i])
  }
  ratio_row("Time to register, write 64 KiB and deregister, over the write's", "at most 1.5",
            "register_and_write/65536", "rdma/write/65536")
  ratio_row("The same by kernel copy", "at most 1.5", "kernel/register_and_write/65536", "kernel/rdma/write/65536")
  ratio_row("Time of a message with 1000 QPs in turn, over one's", "at most 1.5", "pingpong/1000_qps/8", "pingpong/rc/8")
  ratio_row("The same with 100,000 idle regions", "at most 1.5", "pingpong/100000_regions/8", "pingpong/rc/8")
  ratio_row("The same with 14 idle peers", "at most 1.5", "pingpong/16_processes/8", "pingpong/rc/8")
  ratio_row("Time to create a QP among 1000, over 100", "1", "create_qps/1000", "create_qps/100")
  ratio_row("Time to register among 100,000, over 1000", "1", "create_regions/100000", "create_regions/1000")
  value_row("An idle QP of depth 50000 each way, with its CQs", "under 256", "idle_qp")
  ratio_row("Time of a message with two threads, over one", "1", "threads/2", "threads/1")
}

function print_figures(    i, part, shown) {
  shown = " 1 1024 65536 1048576 8388608 "
  print "| Figure (most names end in the bytes of a message) | Median (least to most) | Unit |\n|---|---|---|"
  for (i = 1; i <= name_count; i++) {
    split(names[i], part, "/")
    if (part[1] == "netpipe") print part[2] "\t" part[3] "\t" median_of(names[i]) >"medians.tsv"
    if (part[1] != "netpipe" || index(shown, " " part[3] " ")) row(names[i], figure(names[i]), unit[names[i]])
  }
}

END {
  print "## Targets\n"
  print_targets()
  print "\n## Figures\n"
  print_figures()
}
