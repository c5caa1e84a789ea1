name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1" # a library's release can break a fresh install while nothing changes here

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: test, python: "3.11" }
          - { target: test-lowest, python: "3.11" }
          - { target: test-newest, python: "3.14" } # the newest that onnxruntime is built for
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.target }}
