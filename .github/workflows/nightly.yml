name: Nightly benchmarks

on:
  schedule:
    - cron: "23 2 * * *" # runs on the hour are the likeliest to be dropped
  workflow_dispatch:

permissions: {}

jobs:
  bench:
    # Its runners are self-hosted, so in a repository without them it would wait for a day.
    if: vars.BENCH_CI_STORE != ''
    permissions:
      contents: read
      id-token: write # to sign in to the store's cloud
    uses: ./.github/workflows/bench.yml
    with:
      matrix: matrices/nightly.yaml
      store: ${{ vars.BENCH_CI_STORE }}
      aws-region: ${{ vars.BENCH_CI_AWS_REGION }}
      aws-read-role: ${{ vars.BENCH_CI_AWS_READ_ROLE }}
      aws-write-role: ${{ vars.BENCH_CI_AWS_WRITE_ROLE }}
      google-provider: ${{ vars.BENCH_CI_GOOGLE_PROVIDER }}
      google-read-account: ${{ vars.BENCH_CI_GOOGLE_READ_ACCOUNT }}
      google-write-account: ${{ vars.BENCH_CI_GOOGLE_WRITE_ACCOUNT }}

  alerts:
    needs: bench
    if: ${{ !cancelled() && vars.BENCH_CI_STORE != '' }}
    permissions:
      contents: read
      id-token: write # for the store
      issues: write
      pull-requests: read # for what was accepted with bench/accept
    uses: ./.github/workflows/alerts.yml
    with:
      matrix: matrices/nightly.yaml
      store: ${{ vars.BENCH_CI_STORE }}
      bisect: true
      dashboard: artifact
      aws-region: ${{ vars.BENCH_CI_AWS_REGION }}
      aws-read-role: ${{ vars.BENCH_CI_AWS_READ_ROLE }}
      google-provider: ${{ vars.BENCH_CI_GOOGLE_PROVIDER }}
      google-read-account: ${{ vars.BENCH_CI_GOOGLE_READ_ACCOUNT }}
      aws-write-role: ${{ vars.BENCH_CI_AWS_WRITE_ROLE }}
      google-write-account: ${{ vars.BENCH_CI_GOOGLE_WRITE_ACCOUNT }}
