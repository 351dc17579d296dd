name: Benchmarks

on:
  pull_request:
    types: [opened, reopened, synchronize, labeled, unlabeled]
  merge_group:

permissions: {}

jobs:
  bench:
    permissions:
      actions: read # to repeat the verdict after an unrelated label
      contents: read
      pull-requests: write # for the comment
    uses: ./.github/workflows/bench.yml
    with:
      matrix: matrices/pr.yaml
      python-version: "3.12"
      install: pip install --constraint constraints.txt torch numpy
