#!/usr/bin/env bash
# Installs the peers and runs the side-by-side benchmark. Arguments go to the benchmark: try --help.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

peers=${XDG_CACHE_HOME:-$HOME/.cache}/tokenweir-bench

need_build_tools
need_packages nginx iproute2 redis-server
for peer in vllm-router smg; do
    need_venv "$peers/$peer" "scripts/requirements/$peer.txt"
done

# Cargo builds the release binary along with the benchmark.
PATH=$peers/vllm-router/bin:$peers/smg/bin:$PATH exec cargo bench --locked --bench side_by_side -- "$@"
