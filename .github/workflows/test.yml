# Lint and the quick tests on three systems. It has not been run: the project is tested on Linux, by .ci/run.
name: Test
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
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    env:
      ORT_DISABLE_TELEMETRY: "1"
      HF_HUB_DISABLE_TELEMETRY: "1"
      OMP_NUM_THREADS: "1"
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --no-cache-dir --editable '.[dev]'
      - run: playwright install --with-deps chromium
      - run: npm ci --ignore-scripts --no-audit --no-fund
        working-directory: examples/web
      # The commands of `make lint` and `make test`, since Windows has no make.
      - run: ruff check && ruff format --check && mypy && lint-imports --no-cache
      - run: pytest -n auto --maxprocesses 4 --dist loadgroup -m "not full"
  core-ml:
    runs-on: macos-latest
    timeout-minutes: 30
    env:
      ORT_DISABLE_TELEMETRY: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --no-cache-dir --editable '.[dev,coreml]'
      # It exports an .mlpackage, and runs `validate`, `predict`, `eval` and `bench` on it.
      - run: pytest tests/runtimes/test_core_ml.py
