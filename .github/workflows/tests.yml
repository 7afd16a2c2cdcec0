name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # Every check, with Chromium, PostgreSQL and MariaDB.
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Let the tests start MariaDB in a folder of their own
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends mariadb-server
          for profile in /etc/apparmor.d/*mariadbd /etc/apparmor.d/*mysqld; do
            if [ -f "$profile" ]; then sudo apparmor_parser -R "$profile" || true; fi
          done
      - run: .ci/run

  # What depends on the system: files, paths, locks, processes and OpenMP.
  desktop:
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    steps:
      - name: Keep the stored examples' bytes
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m pip install -c constraints.txt -e ".[dev]"
      - run: forestock demo
      - run: >-
          python -m pytest -n auto tests/test_systems.py tests/cli tests/databases tests/notebook tests/pipeline
          tests/scale tests/stored tests/tables tests/workspace
