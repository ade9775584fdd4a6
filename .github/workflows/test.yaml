name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v4
    - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
    - uses: Swatinem/rust-cache@v2
    - uses: actions/cache@v4
      with:
        path: ~/.cache/slicekeeper
        key: programs-${{ runner.os }}-${{ hashFiles('crates/sandbox/src/programs/catalog.rs') }}
    - name: Let buildah make a user namespace
      run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - run: .ci/run
