#!/usr/bin/env bash
# Takes each example through trials, check, summarize --html and compare.
# `cargo build --release --workspace --bins --examples` must have run.
set -euo pipefail
cd "$(dirname "$0")/.."

export PATH=$PWD/target/release:$PWD/target/release/examples:$PATH
mkdir -p target/tmp
runs=$(mktemp --directory --tmpdir="$PWD/target/tmp")
trap 'rm -rf "$runs"' EXIT

# Runs a command, which must succeed and must say that its subject is not MLPerf's.
marked() {
    "$@" > "$runs/output" 2>&1 && grep --quiet 'not an MLPerf' "$runs/output" || {
        cat "$runs/output"
        echo "failed: $*"
        exit 1
    }
}

# The arguments are the program that has `trials`, the benchmark, and the rest of that command.
check_example() {
    local folder=$runs/$2
    marked "$1" trials "$2" --out "$folder/a" --seed 1 "${@:3}"
    marked "$1" trials "$2" --out "$folder/b" --seed 11 "${@:3}"
    marked trainmark check "$folder/a"
    marked trainmark summarize "$folder/a" "$folder/b" --html "$folder/report.html"
    marked cat "$folder/report.html"
    marked trainmark compare "$folder/a" "$folder/b"
    echo "$2: passed"
}

check_example trainmark line --define examples/shell/line.toml -- examples/shell/train.sh
check_example trainmark digits --define examples/candle-nn/digits.toml -- example-candle-nn
check_example toy toy
