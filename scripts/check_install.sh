#!/usr/bin/env bash
# Installs the last commit from a Git URL, from a clone, from `cargo package` archives and as a wheel, and runs each outside the checkout.
# Then builds the checker alone, from nothing.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
# The installs share the builds of other people's crates.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$scratch/target}

try_out() {
    export TRAINMARK_CACHE=$scratch/$1/cache
    "$1/bin/trainmark" trials dlrm --seed 1 --out "$1/runs"
    "$1/bin/run_and_time" dlrm --seed 1 | grep '^RESULT'
    echo "The install from $1 works."
}

cargo install --quiet --locked --git "file://$checkout" --root git trainmark
try_out git

git clone --quiet "$checkout" clone
(cd clone && cargo install --locked --path crates/cli --quiet --root ../path)
try_out path

cargo package --quiet --locked --no-verify --workspace --manifest-path clone/Cargo.toml --target-dir packed
rm -rf clone
mkdir unpacked
patches=()
for archive in packed/package/*.crate; do
    tar --extract --file "$archive" --directory unpacked
    folder=$(basename "$archive" .crate)
    # These stand in for the registry.
    patches+=(--config "patch.crates-io.${folder%-*}.path='$scratch/unpacked/$folder'")
done
cargo install --quiet "${patches[@]}" --path unpacked/trainmark-[0-9]* --root archives
try_out archives

python3 -m venv wheel
wheel/bin/pip install --quiet "git+file://$checkout"
try_out wheel
wheel/bin/python -c 'import trainmark; assert trainmark.summarize("wheel/runs")[0]["verdict"] == "pass"'

SECONDS=0
cargo install --quiet --locked --git "file://$checkout" --no-default-features --target-dir alone --root checker trainmark
bytes=$(wc --bytes < checker/bin/trainmark)
echo "The checker alone builds in $SECONDS s and has $bytes bytes."
[ "$bytes" -lt 15000000 ] || { echo "That is 15 MB or more." >&2; exit 1; }
[ -z "$(find alone -name '*candle*')" ] || { echo "It built candle." >&2; exit 1; }
checker/bin/trainmark check git/runs
