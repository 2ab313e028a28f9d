#!/bin/bash
# Usage: pack.sh deb|tarball VERSION PREFIX OUTPUT
# Packs the staged prefix. The same inputs give the same bytes.
set -euo pipefail
kind=$1 version=$2 prefix=$3 output=$4
debian=$(dirname "$0")/debian
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

# Bazel's directories hold neither links nor modes, so both are made here.
copy_prefix() {
  mkdir -p "$1"
  cp -RL --no-preserve=mode "$prefix/." "$1"
  find "$1" -path "$1/bin/*" -exec chmod +x {} +
  ln -s lib "$1/lib64"
}

tarball() {
  copy_prefix "$work/vapi-compat-$version"
  tar -C "$work" --sort=name --mtime=@0 --owner=0 --group=0 -czf "$output" "vapi-compat-$version"
}

deb() {
  local home=/opt/vapi-compat path
  copy_prefix "$work$home"
  mkdir -p "$work"/{DEBIAN,etc,usr/lib/{cmake,pkgconfig}}

  # Through these links the shell, the compiler and the loader need no setting.
  while read -r path; do
    mkdir -p "$(dirname "$work/usr/$path")"
    ln -s "$home/$path" "$work/usr/$path"
  done < <(cd "$work$home" && find bin include lib/lib* -type f ! -name '*preload*')
  ln -s $home/lib/cmake/vapi "$work/usr/lib/cmake"
  sed "s|^prefix=.*|prefix=$home|" "$prefix/lib/pkgconfig/vapi.pc" >"$work/usr/lib/pkgconfig/vapi.pc"
  mv "$work$home/share" "$work/usr"
  gzip -9n "$work"/usr/share/man/*/*
  install -m644 "$debian/vapi.conf" "$work/etc"

  install -m644 "$debian"/{conffiles,triggers} "$work/DEBIAN"
  sed -e "s/@VERSION@/$version/" -e "s/@ARCHITECTURE@/$(dpkg --print-architecture)/" \
    -e "s/@SIZE@/$(du -sk --apparent-size "$work" | cut -f1)/" "$debian/control" >"$work/DEBIAN/control"
  chmod 755 "$work"
  SOURCE_DATE_EPOCH=0 dpkg-deb --root-owner-group -Zgzip --build "$work" "$output" >/dev/null
}

"$kind"
