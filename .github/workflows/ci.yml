name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # Debian has Chromium as a plain package, where Ubuntu has only a snap.
    container: python:3.11-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
        env:
          # The public data is not in the repository. Where this variable is empty, the tests on it are skipped.
          SPARKREC_TEST_DATA: ${{ vars.SPARKREC_TEST_DATA }}
