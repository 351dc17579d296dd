name: Benchmarks

on:
  pull_request:
    types: [opened, reopened, synchronize, labeled, unlabeled]
  merge_group:

permissions: {}

jobs:
  bench:
    if: ${{ !github.event.label || startsWith(github.event.label.name, 'bench/') }}
    permissions:
      contents: read
      pull-requests: write # for the comment
    uses: ./.github/workflows/bench.yml
    with:
      matrix: matrices/pr.yaml
      python-version: "3.12"
      install: pip install --constraint constraints.txt torch numpy
