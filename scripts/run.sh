#!/usr/bin/env bash
# Serves from OPENAI_BASE_URL and OPENAI_API_KEY when either is set, and otherwise runs the demo.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

need_build_tools

if [[ -n ${OPENAI_BASE_URL:-} || -n ${OPENAI_API_KEY:-} ]]; then
    arguments=(serve --upstream "${OPENAI_BASE_URL:-https://api.openai.com/v1}")
else
    say "neither OPENAI_BASE_URL nor OPENAI_API_KEY is set, so this runs the demo"
    arguments=(demo)
fi
exec cargo run --release --locked --bin tokenweir -- "${arguments[@]}" "$@"
