# The lints, and the tests that need only Rust. .ci/run has those that need peers or reference material.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # A later clippy may have new lints, so this is the version that the code is known to pass.
      - run: rustup toolchain install 1.95 --profile minimal --component rustfmt,clippy && rustup default 1.95
      - run: cargo fmt --all --check
      - run: cargo clippy --release --locked --workspace --all-targets --all-features -- -D warnings
      - run: cargo clippy --release --locked --no-default-features --all-targets -- -D warnings
      - run: pip install --requirement .ci/requirements.txt
      - run: ruff check
      - run: ruff format --check
      - run: mypy

  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: cargo test --release --workspace
