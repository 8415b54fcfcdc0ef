# Helpers that the set-up scripts share. Each one installs only what is missing, and says so.
# shellcheck shell=bash

# rustup's folder, and the one that holds nginx and ip, are not on every user's PATH.
export PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH:/usr/sbin"

say() {
    echo "tokenweir set-up: $*" >&2
}

fail() {
    say "$*"
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif has sudo; then
        sudo "$@"
    else
        fail "this needs root, and there is no sudo. As root, run: $*"
    fi
}

# Whether the machine has what a Debian package provides, from wherever it came.
provides() {
    case $1 in
        build-essential) has cc && has c++ && has make ;;
        python3-venv) python3 -c 'import ensurepip, venv' 2>/dev/null ;;
        ca-certificates) [[ -d /etc/ssl/certs ]] ;;
        iproute2) has ip ;;
        systemd) has systemd-analyze ;;
        *) has "$1" ;;
    esac
}

need_packages() {
    local package missing=()
    for package in "$@"; do
        provides "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    has apt-get || fail "install ${missing[*]} with this system's package manager, then try again"
    say "installing ${missing[*]} with apt-get"
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
    for package in "${missing[@]}"; do
        if [[ $package == nginx || $package == redis-server ]] && [[ -d /run/systemd/system ]]; then
            say "Debian also starts $package as a service, which is not needed: systemctl disable --now $package"
        fi
    done
}

has_rust() {
    local installed
    installed=$(cargo --version 2>/dev/null | cut -d' ' -f2) || return 1
    printf '%s\n' "$1" "$installed" | sort --version-sort --check=quiet
}

# Makes `cargo` at least as new as Cargo.toml asks.
need_rust() {
    local wanted
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    has_rust "$wanted" && return
    if has rustup; then
        # An override leaves the toolchain of the user's other projects alone.
        say "installing Rust $wanted with rustup, for this folder only"
        rustup toolchain install "$wanted" --no-self-update >&2
        rustup override set "$wanted" >&2
    else
        need_packages curl ca-certificates
        say "installing Rust with rustup, in ${CARGO_HOME:-$HOME/.cargo}"
        curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2
    fi
    hash -r
}

need_build_tools() {
    need_packages build-essential cmake
    need_rust
}

# need_venv FOLDER REQUIREMENTS: a virtual environment, made again whenever its requirements change.
need_venv() {
    local folder=$1 requirements=$2
    [[ -x $folder/bin/python ]] && cmp -s "$requirements" "$folder/requirements.txt" && return
    need_packages python3-venv
    say "installing $requirements into $folder"
    python3 -m venv --clear "$folder"
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements" >&2
    cp "$requirements" "$folder/requirements.txt"
}
