#!/bin/sh
set -eu
# The data is part of the program; a dry run unpacks it.
exec trainmark run dlrm --preset mini --config "$(dirname "$0")/config.toml" --threads 2 --dry-run
