#!/bin/sh
set -eu
wanted='trainmark 0.1.0'
[ "$(trainmark --version 2>/dev/null)" = "$wanted" ] ||
    cargo install --locked --path "$(dirname "$0")/../trainmark/crates/cli"
