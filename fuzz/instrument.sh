#!/usr/bin/env bash
# Wraps rustc for this workspace's crates alone, so that libFuzzer sees their branches on a stable toolchain.
exec "$@" -Cdebug-assertions -Coverflow-checks -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares}
