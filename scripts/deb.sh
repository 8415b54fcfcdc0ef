#!/usr/bin/env bash
# Builds target/tokenweir_VERSION_ARCH.deb. An argument names a binary to package in place of a new release build.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

binary=${1:-target/release/tokenweir}
if (($# == 0)); then
    need_build_tools
    cargo build --release --locked --bin tokenweir
fi

version=$("$binary" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
root=$(mktemp -d)
trap 'rm -r "$root"' EXIT
umask 022
chmod 755 "$root"

install -D -m 755 "$binary" "$root/usr/bin/tokenweir"
install -D -m 644 systemd/tokenweir.service "$root/lib/systemd/system/tokenweir.service"
install -D -m 644 systemd/tokenweir.yaml "$root/etc/tokenweir/tokenweir.yaml"
install -D -m 644 -t "$root/usr/share/tokenweir/plugins" plugins/*.luau
install -D -m 644 -t "$root/usr/share/tokenweir/conf" conf/*
install -D -m 644 -t "$root/usr/share/doc/tokenweir" README.md docs/*.md
install -D -m 644 LICENSE "$root/usr/share/doc/tokenweir/copyright"
install -D -m 755 -t "$root/DEBIAN" systemd/postinst systemd/prerm

mkdir -p "$root/usr/share/man/man1"
"$binary" manual pages "$root/usr/share/man/man1"
gzip -9n "$root"/usr/share/man/man1/*
completions() {
    "$binary" manual completions "$1" | install -D -m 644 /dev/stdin "$root/usr/share/$2"
}
completions bash bash-completion/completions/tokenweir
completions zsh zsh/vendor-completions/_tokenweir
completions fish fish/vendor_completions.d/tokenweir.fish

echo /etc/tokenweir/tokenweir.yaml >"$root/DEBIAN/conffiles"
cat >"$root/DEBIAN/control" <<CONTROL
Package: tokenweir
Version: $version
Architecture: $architecture
Maintainer: The tokenweir maintainers
Depends: libc6 (>= $(getconf GNU_LIBC_VERSION | cut -d' ' -f2)), libstdc++6, ca-certificates, passwd, procps
Section: net
Priority: optional
Description: programmable LLM gateway
 A drop-in proxy in front of LLM providers, with tenants, limits, a cache and failover.
CONTROL

dpkg-deb --root-owner-group --build "$root" "target/tokenweir_${version}_$architecture.deb"
