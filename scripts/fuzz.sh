#!/usr/bin/env bash
# Fuzzes the named targets, or all, for FUZZ_SECONDS each (ten minutes). Findings are kept in target/fuzz/TARGET/.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

need_build_tools
RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/instrument.sh cargo build --locked --release --package tokenweir-fuzz

(($#)) || set -- requests answers configuration text documents
for target in "$@"; do
    folder=target/fuzz/$target
    mkdir -p "$folder/corpus"
    FUZZ_TARGET=$target FUZZ_CORPUS=$folder/corpus target/release/tokenweir-fuzz -artifact_prefix="$folder/" \
        -max_total_time="${FUZZ_SECONDS:-600}" -max_len=8192 -timeout=10 -verbosity=0 -print_final_stats=1 "$folder/corpus"
done
