#!/bin/bash
# Usage: package_test.sh SCENARIO
# Uses the packages as their users do, with nothing else of the checkout. Each scenario is a function.
set -Eeuo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
runfiles=$PWD
cd "$TEST_TMPDIR"
cp -RL --no-preserve=mode "$runfiles/../netpipe/tree/." .
tar -xf "$runfiles/packaging/vapi-compat.tar.gz"
prefix=$PWD/moved
mv "vapi-compat-$VERSION" "$prefix"
netpipe=(src/ib.c src/netpipe.c -w -DINFINIBAND -DTCP)

# check_npib [WRAPPER]: ./NPib delivers its payloads.
check_npib() {
  "$@" "$runfiles/netpipe_module/run_pair" ./NPib ./NPib -i -I -n 2 -u 9
  [[ $(wc -l <np.out) == 3 ]]
}

dynamic() { readelf --dynamic "$2" | sed -n "s/.*($1).*\[\(.*\)\]/\1/p"; }

tarball() {
  make ib MTHOME="$prefix"
  check_npib "$prefix/bin/vapi-run"
  [[ $prefix/lib64 -ef $prefix/lib ]]
  "$prefix/bin/vstat" | grep InfiniHost0
  "$prefix/bin/vapi-run" ibv_devices | grep softhca0
}

deb() {
  local home=/opt/vapi-compat path
  [[ $(dpkg-deb --field "$runfiles/packaging/vapi-compat.deb" Version) == "$VERSION" ]]
  dpkg-deb --extract "$runfiles/packaging/vapi-compat.deb" root
  make ib MTHOME="root$home"
  check_npib "root$home/bin/vapi-run"
  for path in "root$home"/{bin/*,include/{,*/}*.h,lib/lib{vapi,m}*}; do
    [[ $(readlink "${path/"$home"//usr}") == "${path#root}" ]]
  done
  PKG_CONFIG_PATH=root/usr/lib/pkgconfig pkg-config --libs vapi | grep -- "-L$home/lib -lvapi"
  [[ -f root/etc/vapi.conf && -f root$(readlink root/usr/lib/cmake/vapi)/vapi-config.cmake ]]
}

static_libraries() {
  cc "${netpipe[@]}" -I "$prefix/include" "$prefix/lib/libvapi.a" -o NPib
  rm "$prefix"/lib/*.so
  check_npib
  cc "$runfiles/docs/example.c" -I "$prefix/include" -L "$prefix/lib" -lmpga -lmosal -lvapi -o example
  ./example | grep 'has LID [1-9]'
  cc -shared -fPIC -Wl,-z,defs "$runfiles/docs/example.c" -I "$prefix/include" "$prefix/lib/libvapi.a"
}

pkg_config() {
  local flags
  read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs "vapi = $VERSION")
  cc "${netpipe[@]}" "${flags[@]}" -o NPib
  check_npib "$prefix/bin/vapi-run"
}

cmake_package() {
  cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.13)
project(netpipe C)
find_package(vapi $VERSION REQUIRED)
add_executable(NPib src/ib.c src/netpipe.c)
target_compile_options(NPib PRIVATE -w -DINFINIBAND -DTCP)
target_link_libraries(NPib vapi::vapi)
END
  cmake -B build -D CMAKE_PREFIX_PATH="$prefix" -D CMAKE_RUNTIME_OUTPUT_DIRECTORY="$PWD"
  cmake --build build
  check_npib
}

# The libraries bring a program nothing but their C interface, and need only the usual system ones.
exports() {
  local name library
  for name in vapi mtl_common mosal mpga; do
    library=$prefix/lib/lib$name.so
    [[ $(dynamic SONAME "$library") == "lib$name.so" && $(dynamic RUNPATH "$library") == "\$ORIGIN" ]]
    nm --dynamic --defined-only --just-symbols "$library" >>shared
    dynamic NEEDED "$library" >>needed
  done
  nm --extern-only --defined-only --just-symbols "$prefix/lib/libvapi_core.a" >static
  diff <(sort -u shared) <(sort -u static)
  diff /dev/null <(grep -vE '^(E?VAPI|MOSAL|MPGA|mosal|mtl)_' shared)
  diff /dev/null <(grep -vE '^(ld-linux|lib(c|m|gcc_s|stdc\+\+|ibverbs|mosal|mpga|mtl_common)\.so)' needed)
}

# Each tool has this version, and a page that formats cleanly and has every option of its --help.
manual() {
  local tool option
  page() { MANWIDTH=200 LC_ALL=C man --no-hyphenation --warnings --manpath="$prefix/share/man" "$1" 2>>warnings; }
  for tool in "$prefix"/bin/*; do
    "$tool" --version | grep -F "$VERSION"
    page "${tool##*/}" >text
    grep -F "$VERSION" text
    for option in $("$tool" --help | grep -oE -- '(^| )--?[a-z][a-z-]*'); do grep -qw -- "$option" text; done
  done
  page vapi | grep VAPI_DEVICE
  diff /dev/null warnings
  grep "^## $VERSION" "$prefix/share/doc/vapi-compat/CHANGELOG.md"
  [[ -f $prefix/share/doc/vapi-compat/docs/relinking.md ]]
}

"$1"
