name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions: {}

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    name: Python ${{ matrix.python }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    permissions:
      contents: read # To fetch the code.
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
        python: ["3.11", "3.14", "3.15"] # 3.14 is the newest for which cel-expr-python has a build.
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: ${{ matrix.python }}
      - name: Install bubblewrap, and let it past AppArmor
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq && sudo apt-get install -y -qq bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # Not .ci/run, which fails on a skip: the recordings of Cursor are not in the repository.
      - name: Lint and test
        if: matrix.python != '3.15'
        run: .ci/github-schemas && make test
      - name: Test, without the files whose rules need CEL
        if: matrix.python == '3.15'
        run: |
          make .venv/.dev
          needing_cel=$(grep -rl --include='test_*.py' --exclude-dir=release 'when = ' tests)
          sed 's/^/--ignore=/' <<<"$needing_cel" | xargs .venv/bin/pytest --numprocesses 3

  seatbelt:
    name: The sandbox on macOS
    runs-on: macos-latest
    timeout-minutes: 20
    permissions:
      contents: read # To fetch the code.
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.14"
      - run: make .venv/.dev
      # The tests skip where no sandbox holds, and here that must be a failure.
      - name: Check that Seatbelt holds
        run: .venv/bin/outrider sandbox run -- true
      - name: Test
        run: .venv/bin/pytest --numprocesses 3 tests/sandbox
