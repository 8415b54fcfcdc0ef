#!/usr/bin/env bash
# Runs the soak test. Arguments name its parts: mixed, crowd and overload.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

need_build_tools
need_packages iproute2 redis-server
exec cargo bench --locked --bench soak -- "$@"
