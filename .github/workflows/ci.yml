name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 50
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: Install LLVM's tools under Debian's names
        if: runner.os == 'macOS'
        run: |
          brew install llvm@19
          for tool in llvm-mca llvm-objdump; do
            ln -s "$(brew --prefix llvm@19)/bin/$tool" "$(brew --prefix)/bin/$tool-19"
          done
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os == 'Linux'
      - run: .ci/run
      - run: make mac
        if: runner.os == 'macOS' && !cancelled()
