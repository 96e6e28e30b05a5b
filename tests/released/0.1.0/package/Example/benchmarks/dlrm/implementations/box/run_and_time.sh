#!/bin/sh
set -eu
exec trainmark run dlrm --preset mini --config "$(dirname "$0")/config.toml" --threads 2 ${DATADIR:+--data "$DATADIR"} "$@"
