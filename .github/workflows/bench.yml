# The reusable workflow: plan, a job for each runner and shard, gate, upload-stats. docs/guides/github.md describes it.
#
# The jobs that run none of the user's code have the caller's permissions. Were they to name their own, every caller
# would have to grant them all, or its run would not start.
name: bench-ci

on: # zizmor: ignore[excessive-permissions]
  workflow_call:
    inputs:
      matrix:
        description: The matrix file.
        type: string
        required: true
      store:
        description: Where results are kept, and where the shards' durations come from.
        type: string
      python-version:
        description: The Python to measure with; by default each runner's own.
        type: string
      install:
        description: A shell command that installs torch and your dependencies, on runners without an image.
        type: string
      artifact:
        description: An artifact of an earlier job, which the shards find in .bench-ci/artifact.
        type: string
      args:
        description: Further flags of `bench-ci run` and `bench-ci compare`.
        type: string
      paths-ignore:
        description: Globs of files. A pull request that changes no others is not measured, and its check passes.
        type: string
      comment:
        description: always, or on-failure to start a comment only when there is something to act on.
        type: string
        default: always
      runs-on:
        description: The runner of the jobs that measure nothing.
        type: string
        default: ubuntu-24.04
      timeout-minutes:
        description: The time limit of each shard's job.
        type: number
        default: 360
      aws-region:
        description: The bucket's region.
        type: string
      aws-read-role:
        description: The role with which plan reads an S3 store.
        type: string
      aws-write-role:
        description: The role with which upload-stats writes to the bucket.
        type: string
      google-provider:
        description: The workload identity provider.
        type: string
      google-read-account:
        description: The service account with which plan reads a GCS store.
        type: string
      google-write-account:
        description: The service account with which upload-stats writes to the bucket.
        type: string
      s3-endpoint:
        description: The address of MinIO or another service that speaks S3.
        type: string
    secrets:
      s3-access-key-id:
        description: For an S3 store that has no roles.
      s3-secret-access-key:
        description: The secret key that goes with `s3-access-key-id`.
    outputs:
      verdict:
        description: pass, inconclusive or fail; skipped if the labels choose no job or only ignored paths changed; empty after an unrelated label.
        value: ${{ jobs.plan.outputs.unrelated != 'true' && (jobs.gate.outputs.verdict || 'fail') || '' }}

jobs:
  plan:
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 20
    # GitHub drops an output that holds a secret's value, so none spells a word such as `bench`. Without any one of
    # them the gate still runs, and finds no plan or no results.
    outputs:
      unrelated: ${{ steps.plan.outputs.unrelated }}
      jobs: ${{ steps.plan.outputs.jobs }}
      count: ${{ steps.plan.outputs.count }}
      key: ${{ steps.plan.outputs.key }}
      attempt: ${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: install
        uses: $/.github/actions/install

      # A fork gets no identity. Without one there are no durations, which costs balance and nothing else.
      - if: inputs.aws-read-role != '' && !github.event.pull_request.head.repo.fork
        continue-on-error: true
        uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          aws-region: ${{ inputs.aws-region }}
          role-to-assume: ${{ inputs.aws-read-role }}
      - if: inputs.google-read-account != '' && !github.event.pull_request.head.repo.fork
        continue-on-error: true
        uses: google-github-actions/auth@7c6bc770dae815cd3e89ee6cdf493a5fab2cc093 # v3.0.0
        with:
          workload_identity_provider: ${{ inputs.google-provider }}
          service_account: ${{ inputs.google-read-account }}

      - name: Plan
        id: plan
        env:
          BENCH_CI: ${{ steps.install.outputs.python }}
          BENCH_CI_INPUT_MATRIX: ${{ inputs.matrix }}
          BENCH_CI_INPUT_STORE: ${{ inputs.store }}
          BENCH_CI_INPUT_PYTHON_VERSION: ${{ inputs.python-version }}
          BENCH_CI_INPUT_INSTALL: ${{ inputs.install }}
          BENCH_CI_INPUT_ARTIFACT: ${{ inputs.artifact }}
          BENCH_CI_INPUT_ARGS: ${{ inputs.args }}
          BENCH_CI_INPUT_PATHS_IGNORE: ${{ inputs.paths-ignore }}
          BENCH_CI_INPUT_COMMENT: ${{ inputs.comment }}
          BENCH_CI_INPUT_TOKEN: ${{ github.token }}
          BENCH_CI_INPUT_AWS_REGION: ${{ inputs.aws-region }}
          BENCH_CI_INPUT_S3_ENDPOINT: ${{ inputs.s3-endpoint }}
          BENCH_CI_INPUT_S3_ACCESS_KEY_ID: ${{ secrets.s3-access-key-id }}
          BENCH_CI_INPUT_S3_SECRET_ACCESS_KEY: ${{ secrets.s3-secret-access-key }}
        run: exec "$BENCH_CI" -I -m bench_ci github plan
      - if: steps.plan.outputs.file != ''
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: bench-ci-${{ steps.plan.outputs.key }}-plan-${{ github.run_attempt }}
          path: ${{ steps.plan.outputs.file }}
          if-no-files-found: error

  shard:
    name: ${{ matrix.name }}
    needs: plan
    if: needs.plan.outputs.count > 0 # an empty matrix would be an error
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.jobs || '[]') }}
    runs-on: ${{ matrix.runs-on }}
    timeout-minutes: ${{ inputs.timeout-minutes }}
    permissions:
      contents: read
    # On the job, since a workflow's group would be claimed by an unrelated label too. Runs on one commit start
    # in no certain order, so a label's run has groups of its own, or an older run might cancel the newest one's shards.
    concurrency:
      group: >-
        bench-ci-${{ needs.plan.outputs.key }} ${{ matrix.name }} ${{ github.event.pull_request.number || github.run_id }}
        ${{ github.event.label && github.event.action }} ${{ github.event.label.name || 'push' }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 2
      - if: inputs.python-version != ''
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ inputs.python-version }}
      # Downloads, which pull requests share with the default branch's runs. A self-hosted runner keeps its own.
      - if: inputs.install != '' && !matrix.in-image && runner.environment == 'github-hosted'
        uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            ~/.cache/pip
            ~/.cache/uv
          key: >-
            bench-ci-${{ runner.arch }}-${{ matrix.device }}-${{ inputs.python-version }}-${{
            hashFiles('*.lock', 'pyproject.toml', 'setup.*', '*requirements*.txt', '.github/bench-install.sh') }}
          restore-keys: bench-ci-${{ runner.arch }}-${{ matrix.device }}-${{ inputs.python-version }}-
      - id: install
        uses: $/.github/actions/install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: bench-ci-${{ needs.plan.outputs.key }}-plan-${{ needs.plan.outputs.attempt }}
          path: .bench-ci/plan
      - if: inputs.artifact != ''
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ inputs.artifact }}
          path: .bench-ci/artifact

      - name: Find the base
        id: prepare
        env:
          BENCH_CI: ${{ steps.install.outputs.python }}
          BENCH_CI_INPUT_TOKEN: ${{ github.token }}
        run: exec "$BENCH_CI" -I -m bench_ci github prepare
      - name: Measure
        env:
          BENCH_CI: ${{ steps.install.outputs.python }}
          BENCH_CI_DEVICE: ${{ matrix.device }}
          BENCH_CI_INPUT_BASE: ${{ steps.prepare.outputs.base }}
          BENCH_CI_INPUT_RESULTS: ${{ steps.prepare.outputs.results }}
          BENCH_CI_INPUT_MATRIX: ${{ inputs.matrix }}
          BENCH_CI_INPUT_PLAN: .bench-ci/plan/plan.json
          BENCH_CI_INPUT_NAME: ${{ matrix.name }}
          BENCH_CI_INPUT_RUNNER: ${{ matrix.runner }}
          BENCH_CI_INPUT_SHARD: ${{ matrix.shard }}
          BENCH_CI_INPUT_INSTALL: ${{ !matrix.in-image && inputs.install || '' }}
          BENCH_CI_INPUT_ARGS: ${{ inputs.args }}
          BENCH_CI_INPUT_TIMEOUT_MINUTES: ${{ inputs.timeout-minutes }}
        run: exec "$BENCH_CI" -I -m bench_ci github measure
      - if: always() && steps.prepare.outputs.results != ''
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: bench-ci-${{ needs.plan.outputs.key }}-results-${{ matrix.number }}-${{ github.run_attempt }}
          path: ${{ steps.prepare.outputs.results }}

  # The check to require. A skipped job would satisfy it, and a run without it would leave it waiting, so it runs
  # even after a failure, a cancellation or an unrelated label.
  gate:
    needs: [plan, shard]
    if: always()
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 360 # after an unrelated label, it waits for another run's shards
    outputs:
      verdict: ${{ steps.gate.outputs.verdict }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 2
      - id: install
        uses: $/.github/actions/install
      # Other runs know such a job by this step's name.
      - name: Repeat the verdict
        if: needs.plan.outputs.unrelated == 'true'
        env:
          BENCH_CI: ${{ steps.install.outputs.python }}
          BENCH_CI_INPUT_TOKEN: ${{ github.token }}
        run: exec "$BENCH_CI" -I -m bench_ci github repeat
      - if: needs.plan.result == 'success' && needs.plan.outputs.unrelated != 'true'
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: bench-ci-${{ needs.plan.outputs.key }}-plan-${{ needs.plan.outputs.attempt }}
          path: ${{ runner.temp }}/bench-ci-plan
      - if: needs.plan.outputs.count > 0
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: bench-ci-${{ needs.plan.outputs.key }}-results-*
          path: ${{ runner.temp }}/bench-ci-results

      - name: Gate
        id: gate
        if: always() && steps.install.outputs.python != '' && needs.plan.outputs.unrelated != 'true'
        env:
          BENCH_CI: ${{ steps.install.outputs.python }}
          BENCH_CI_INPUT_OUTCOME: ${{ needs.shard.result }}
          BENCH_CI_INPUT_RESULTS: ${{ runner.temp }}/bench-ci-results
          BENCH_CI_INPUT_PLAN: ${{ runner.temp }}/bench-ci-plan/plan.json
          BENCH_CI_INPUT_MATRIX: ${{ inputs.matrix }}
          BENCH_CI_INPUT_PYTHON_VERSION: ${{ inputs.python-version }}
          BENCH_CI_INPUT_INSTALL: ${{ inputs.install }}
          BENCH_CI_INPUT_ARTIFACT: ${{ inputs.artifact }}
          BENCH_CI_INPUT_ARGS: ${{ inputs.args }}
          BENCH_CI_INPUT_COMMENT: ${{ inputs.comment }}
          BENCH_CI_INPUT_TOKEN: ${{ github.token }}
        run: exec "$BENCH_CI" -I -m bench_ci github gate
      - name: Leave the comment for a workflow that may post it
        if: always() && steps.gate.outputs.comment-file != ''
        continue-on-error: true
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ steps.gate.outputs.comment-artifact }}
          path: ${{ steps.gate.outputs.comment-file }}

  upload-stats:
    needs: [plan, shard, gate]
    if: >-
      !cancelled() && inputs.store != '' && needs.plan.result == 'success'
      && !startsWith(github.event_name, 'pull_request') && github.event_name != 'merge_group'
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 30
    steps:
      # A git store takes its address from the checkout, and Google's action needs one.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # Installed before signing in, since Google's credentials may last only minutes.
      - uses: $/.github/actions/install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: bench-ci-${{ needs.plan.outputs.key }}-results-*
          path: ${{ runner.temp }}/bench-ci-results
      - if: inputs.aws-write-role != ''
        uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          aws-region: ${{ inputs.aws-region }}
          role-to-assume: ${{ inputs.aws-write-role }}
      - if: inputs.google-write-account != ''
        uses: google-github-actions/auth@7c6bc770dae815cd3e89ee6cdf493a5fab2cc093 # v3.0.0
        with:
          workload_identity_provider: ${{ inputs.google-provider }}
          service_account: ${{ inputs.google-write-account }}
      - uses: $/upload-stats
        env:
          BENCH_CI_INPUT_AWS_REGION: ${{ inputs.aws-region }}
          BENCH_CI_INPUT_S3_ENDPOINT: ${{ inputs.s3-endpoint }}
          BENCH_CI_INPUT_S3_ACCESS_KEY_ID: ${{ secrets.s3-access-key-id }}
          BENCH_CI_INPUT_S3_SECRET_ACCESS_KEY: ${{ secrets.s3-secret-access-key }}
        with:
          results: ${{ runner.temp }}/bench-ci-results
          store: ${{ inputs.store }}
