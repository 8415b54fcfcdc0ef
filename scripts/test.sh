#!/usr/bin/env bash
# Runs every test. Arguments go to cargo test.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

need_build_tools
need_packages chromium redis-server systemd
need_venv target/venv/sdk tests/sdk/requirements.txt

export TOKENWEIR_PYTHON=$PWD/target/venv/sdk/bin/python
exec cargo test --workspace --locked "$@"
