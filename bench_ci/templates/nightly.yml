# Measures the default branch every night, keeps the results on the branch bench-results, and reports alerts.
name: Nightly benchmarks

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions: {}

jobs:
  bench:
    permissions:
      contents: write # for the store; the jobs that measure can only read
    uses: org/bench-ci/.github/workflows/bench.yml@v1
    with:
      matrix: matrices/bench.yaml
      store: git:bench-results
      python-version: "3.12"
      install: bash .github/bench-install.sh

  alerts:
    needs: bench
    if: ${{ !cancelled() }} # a night that failed is an alert too
    permissions:
      contents: write # to store what was confirmed; the job that measures can only read
      issues: write
      pull-requests: read # for what was accepted with bench/accept
    uses: org/bench-ci/.github/workflows/alerts.yml@v1
    with:
      matrix: matrices/bench.yaml
      store: git:bench-results
      python-version: "3.12"
      install: bash .github/bench-install.sh
      bisect: true
      dashboard: artifact
