#!/usr/bin/env bash
# Checks formatting and runs the Rust, shell and Python linters.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

need_build_tools
need_packages git shellcheck
need_venv target/venv/lint scripts/requirements/lint.txt
need_venv target/venv/sdk tests/sdk/requirements.txt
if ! { cargo fmt --version && cargo clippy --version; } &>/dev/null; then
    say "installing rustfmt and clippy with rustup"
    rustup component add rustfmt clippy
fi

sources() {
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

cargo fmt --all --check
sources '*.sh' .ci/run systemd/postinst systemd/prerm | xargs -0 shellcheck --external-sources
target/venv/lint/bin/ruff check
target/venv/lint/bin/ruff format --check
sources '*.py' | xargs -0 --no-run-if-empty target/venv/lint/bin/mypy --python-executable target/venv/sdk/bin/python
cargo clippy --workspace --all-targets --locked -- -D warnings
