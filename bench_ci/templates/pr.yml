# Compares each pull request with its base. Require the check "bench / gate".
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
    uses: org/bench-ci/.github/workflows/bench.yml@v1
    with:
      matrix: matrices/bench.yaml
      python-version: "3.12"
      install: bash .github/bench-install.sh
      paths-ignore: docs/** **/*.md **/*.rst # a change to these alone passes without being measured
      comment: always # or on-failure
