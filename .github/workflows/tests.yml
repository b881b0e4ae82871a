name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  core:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Linux
            runner: ubuntu-latest
            # The build on PyPI brings several gigabytes of CUDA libraries.
            torch: torch --index-url https://download.pytorch.org/whl/cpu
          - name: Windows
            runner: windows-latest
            # Slicer's PyTorch extension excludes this version on Windows.
            torch: torch!=2.13.*
          # Slicer is an x86-64 program on every Mac.
          - name: macOS, x86-64
            runner: macos-15-intel
            torch: torch==2.2.2
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: |
          python -m pip install ${{ matrix.torch }}
          python -m pip install . pytest highdicom
      - name: Run the demo
        run: wholelung demo --out "$RUNNER_TEMP/demo"
      - name: Test the core
        run: python -m pytest Testing/core
