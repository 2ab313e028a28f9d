# shellcheck shell=bash
# What the entry scripts share: the checkout, Bazel, and installing what is missing.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
PATH=$PATH:/usr/sbin:/sbin

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }

# Prints the opening comment of the running script and exits, if the first argument asks for it.
help_if_asked() {
  [[ ${1:-} == --help ]] || return 0
  sed -n '2,/^[^#]/s/^# \?//p' "$0"
  exit 0
}

bazel() { (cd "$root" && command "${BAZEL:-/usr/bin/bazel}" "$@"); }

bazel_build() { bazel build --show_result=0 --ui_event_filters=-info "$@"; }

# Debian packages by purpose, each with a command or file that shows it to be there.
declare -A packages=(
  [build]="bazel-bootstrap:${BAZEL:-/usr/bin/bazel} bazel-rules-cc:/usr/share/bazel/rules/cc
    bazel-skylib:/usr/share/bazel/tools/skylib g++:g++ pkg-config:pkg-config
    libabsl-dev:/usr/include/absl libibverbs-dev:/usr/include/infiniband/verbs.h"
  [netpipe]="netbase:/etc/protocols"
  [plot]="gnuplot-nox:gnuplot"
  [test]="libgtest-dev:/usr/include/gtest libgmock-dev:/usr/include/gmock
    libbenchmark-dev:/usr/include/benchmark ibverbs-utils:ibv_rc_pingpong perftest:ib_send_lat
    python3-pyverbs:/usr/lib/python3/dist-packages/pyverbs iproute2:ss make:make cmake:cmake
    man-db:man git:git valgrind:valgrind libjemalloc2:/usr/lib/$HOSTTYPE-linux-gnu/libjemalloc.so.2"
  [guest]="qemu-system-x86:qemu-system-x86_64 busybox-static:/usr/share/doc/busybox-static cpio:cpio
    kmod:depmod xz-utils:xz iproute2:rdma ibverbs-providers:/etc/libibverbs.d/rxe.driver"
  [bench]="netpipe-openmpi:NPopenmpi netpipe-mpich2:NPmpich2 netpipe-tcp:NPtcp
    ucx-utils:ucx_perftest strace:strace"
  [coverage]="gcovr:gcovr"
  [lint]="clang-format-16:clang-format-16 clang-tidy-16:clang-tidy-16 shellcheck:shellcheck git:git"
)

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need PURPOSE...: installs the packages that are missing for these purposes.
need() {
  local purpose entry missing=()
  for purpose; do
    for entry in ${packages[$purpose]}; do
      [[ -e ${entry#*:} || $(type -P "${entry#*:}") ]] || missing+=("${entry%%:*}")
    done
  done
  ((${#missing[@]})) || return 0
  [[ $(type -P apt-get) ]] || die "install what Debian calls: ${missing[*]}"
  ((EUID == 0)) || [[ $(type -P sudo) ]] || die "have root run: apt-get install ${missing[*]}"
  say "installing ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends "${missing[@]}" >&2 ||
    die "could not install ${missing[*]}"
}

# One source that is out of reach fails the update, and need not be one that we use.
update_package_lists() { as_root apt-get -qq update >&2 || true; }

# Upstream's sources and the guest's kernel are found through apt's lists, which images often lack.
need_package_lists() {
  [[ $(type -P apt-get) ]] || return 0
  apt-cache show netpipe-tcp &>/dev/null || { say "fetching apt's package lists"; update_package_lists; }
}

# Bazel would take a relative path to be inside its own directories.
[[ -z ${NETPIPE_SRC:-} ]] || NETPIPE_SRC=$(realpath -m -- "$NETPIPE_SRC")
[[ -z ${OPENSM_SRC:-} ]] || OPENSM_SRC=$(realpath -m -- "$OPENSM_SRC")
