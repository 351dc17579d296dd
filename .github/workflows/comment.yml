# Posts the comment for pull requests from forks, whose own runs may not. It runs none of their code.
name: Benchmark comment

on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [Benchmarks]
    types: [completed]

permissions: {}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'skipped'
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      actions: read # for the run's artifacts
      pull-requests: write # for the comment
    steps:
      - uses: $/comment
