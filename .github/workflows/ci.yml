name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  tox:
    strategy:
      fail-fast: false
      matrix:
        env: [style, base, all, bounds, marvin, docs]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: pip install tox
      - run: tox run -e ${{ matrix.env }}
