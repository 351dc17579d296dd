# The reusable workflow that follows a nightly: candidates, a job for each runner that confirms them, report, dashboard.
# docs/guides/history.md describes it.
# As in bench.yml, the jobs that run none of the user's code have the caller's permissions.
name: bench-ci alerts

on: # zizmor: ignore[excessive-permissions]
  workflow_call:
    inputs:
      matrix:
        description: The nightly's matrix file.
        type: string
        required: true
      store:
        description: Where the nightly keeps its results.
        type: string
        required: true
      bisect:
        description: Whether to search each alert's commit range for the culprit.
        type: boolean
        default: false
      dashboard:
        description: Where to publish the dashboard, artifact or pages; by default nowhere.
        type: string
      python-version:
        description: The Python to measure with; by default each runner's own.
        type: string
      install:
        description: A shell command that installs torch and your dependencies, on runners without an image.
        type: string
      artifact:
        description: An artifact of an earlier job, which `install` finds in .bench-ci/artifact.
        type: string
      args:
        description: Further flags of `bench-ci compare` and `bench-ci bisect`.
        type: string
      runs-on:
        description: The runner of the jobs that measure nothing.
        type: string
        default: ubuntu-24.04
      timeout-minutes:
        description: The time limit of each runner's job of comparisons and bisections.
        type: number
        default: 360
      aws-region:
        description: The bucket's region.
        type: string
      aws-read-role:
        description: The role with which an S3 store is read.
        type: string
      aws-write-role:
        description: The role with which the comparisons' answers are added to an S3 store.
        type: string
      google-provider:
        description: The workload identity provider.
        type: string
      google-read-account:
        description: The service account with which a GCS store is read.
        type: string
      google-write-account:
        description: The service account with which they are added to a GCS store.
        type: string
      s3-endpoint:
        description: The address of MinIO or another service that speaks S3.
        type: string
    secrets:
      s3-access-key-id:
        description: For an S3 store that has no roles.
      s3-secret-access-key:
        description: The secret key that goes with `s3-access-key-id`.
      webhook:
        description: The address of a Slack-compatible webhook, which hears of each new and each recovered alert.

jobs:
  candidates:
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 60
    outputs:
      jobs: ${{ steps.candidates.outputs.jobs }}
      count: ${{ steps.candidates.outputs.count }}
      artifacts: ${{ steps.candidates.outputs.artifacts }}
      skipped: ${{ steps.candidates.outputs.skipped }} # said outright, since GitHub may drop any output
      worklist: ${{ steps.candidates.outputs.artifacts }}-worklist-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: install
        uses: $/.github/actions/install
      - if: inputs.aws-read-role != ''
        uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          aws-region: ${{ inputs.aws-region }}
          role-to-assume: ${{ inputs.aws-read-role }}
      - if: inputs.google-read-account != ''
        uses: google-github-actions/auth@7c6bc770dae815cd3e89ee6cdf493a5fab2cc093 # v3.0.0
        with:
          workload_identity_provider: ${{ inputs.google-provider }}
          service_account: ${{ inputs.google-read-account }}

      - name: Find the candidates
        id: candidates
        env:
          BENCH_CI: ${{ steps.install.outputs.python }}
          BENCH_CI_INPUT_MATRIX: ${{ inputs.matrix }}
          BENCH_CI_INPUT_STORE: ${{ inputs.store }}
          BENCH_CI_INPUT_BISECT: ${{ inputs.bisect }}
          BENCH_CI_INPUT_ARGS: ${{ inputs.args }}
          BENCH_CI_INPUT_TOKEN: ${{ github.token }}
          BENCH_CI_INPUT_AWS_REGION: ${{ inputs.aws-region }}
          BENCH_CI_INPUT_S3_ENDPOINT: ${{ inputs.s3-endpoint }}
          BENCH_CI_INPUT_S3_ACCESS_KEY_ID: ${{ secrets.s3-access-key-id }}
          BENCH_CI_INPUT_S3_SECRET_ACCESS_KEY: ${{ secrets.s3-secret-access-key }}
        run: exec "$BENCH_CI" -I -m bench_ci github candidates
      - if: steps.candidates.outputs.file != ''
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ steps.candidates.outputs.artifacts }}-worklist-${{ github.run_attempt }}
          path: ${{ steps.candidates.outputs.file }}
          if-no-files-found: error

  confirm:
    name: confirm ${{ matrix.runner }}
    needs: candidates
    if: needs.candidates.outputs.count > 0 # an empty matrix would be an error
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.candidates.outputs.jobs || '[]') }}
    runs-on: ${{ matrix.runs-on }}
    timeout-minutes: ${{ inputs.timeout-minutes }}
    permissions:
      contents: read
    steps:
      # Every commit with its files, since the job keeps no credentials to fetch one later.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - if: inputs.python-version != ''
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ inputs.python-version }}
      - id: install
        uses: $/.github/actions/install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ needs.candidates.outputs.worklist }}
          path: ${{ runner.temp }}/bench-ci-worklist
      - if: inputs.artifact != ''
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ inputs.artifact }}
          path: .bench-ci/artifact

      - name: Compare
        env:
          BENCH_CI: ${{ steps.install.outputs.python }}
          BENCH_CI_DEVICE: ${{ matrix.device }}
          BENCH_CI_INPUT_WORKLIST: ${{ runner.temp }}/bench-ci-worklist/worklist.json
          BENCH_CI_INPUT_RESULTS: ${{ runner.temp }}/bench-ci-answers
          BENCH_CI_INPUT_MATRIX: ${{ inputs.matrix }}
          BENCH_CI_INPUT_RUNNER: ${{ matrix.runner }}
          BENCH_CI_INPUT_BISECT: ${{ inputs.bisect }}
          BENCH_CI_INPUT_INSTALL: ${{ !matrix.in-image && inputs.install || '' }}
          BENCH_CI_INPUT_ARTIFACT: ${{ inputs.artifact }}
          BENCH_CI_INPUT_ARGS: ${{ inputs.args }}
        run: exec "$BENCH_CI" -I -m bench_ci github confirm
      - if: always()
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ needs.candidates.outputs.artifacts }}-answers-${{ matrix.number }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/bench-ci-answers

  report:
    needs: [candidates, confirm]
    if: ${{ !cancelled() && needs.candidates.result == 'success' && needs.candidates.outputs.skipped != 'true' }}
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 60
    # Two at once would each open the same issue.
    concurrency: ${{ needs.candidates.outputs.artifacts }}
    steps:
      # A git store takes its address from the checkout, and Google's action needs one.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: install
        uses: $/.github/actions/install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ needs.candidates.outputs.worklist }}
          path: ${{ runner.temp }}/bench-ci-worklist
      - if: needs.candidates.outputs.count > 0
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ needs.candidates.outputs.artifacts }}-answers-*
          path: ${{ runner.temp }}/bench-ci-answers
      # The issues are written even if the store cannot be.
      - if: inputs.aws-write-role != ''
        continue-on-error: true
        uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          aws-region: ${{ inputs.aws-region }}
          role-to-assume: ${{ inputs.aws-write-role }}
      - if: inputs.google-write-account != ''
        continue-on-error: true
        uses: google-github-actions/auth@7c6bc770dae815cd3e89ee6cdf493a5fab2cc093 # v3.0.0
        with:
          workload_identity_provider: ${{ inputs.google-provider }}
          service_account: ${{ inputs.google-write-account }}

      - name: Write the issues
        env:
          BENCH_CI: ${{ steps.install.outputs.python }}
          BENCH_CI_INPUT_WORKLIST: ${{ runner.temp }}/bench-ci-worklist/worklist.json
          BENCH_CI_INPUT_RESULTS: ${{ runner.temp }}/bench-ci-answers
          BENCH_CI_INPUT_MATRIX: ${{ inputs.matrix }}
          BENCH_CI_INPUT_STORE: ${{ inputs.store }}
          BENCH_CI_INPUT_TOKEN: ${{ github.token }}
          BENCH_CI_INPUT_WEBHOOK: ${{ secrets.webhook }}
          BENCH_CI_INPUT_READ_ONLY: >-
            ${{ (inputs.aws-read-role != '' || inputs.google-read-account != '')
            && inputs.aws-write-role == '' && inputs.google-write-account == '' }}
          BENCH_CI_INPUT_AWS_REGION: ${{ inputs.aws-region }}
          BENCH_CI_INPUT_S3_ENDPOINT: ${{ inputs.s3-endpoint }}
          BENCH_CI_INPUT_S3_ACCESS_KEY_ID: ${{ secrets.s3-access-key-id }}
          BENCH_CI_INPUT_S3_SECRET_ACCESS_KEY: ${{ secrets.s3-secret-access-key }}
        run: exec "$BENCH_CI" -I -m bench_ci github report

  # After the report, so that it shows what tonight's comparisons found.
  dashboard:
    needs: [candidates, report]
    if: ${{ !cancelled() && inputs.dashboard != '' && needs.candidates.outputs.artifacts != '' }}
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 60
    outputs:
      artifact: ${{ needs.candidates.outputs.artifacts }}-dashboard-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: install
        uses: $/.github/actions/install
      - if: inputs.aws-read-role != ''
        uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          aws-region: ${{ inputs.aws-region }}
          role-to-assume: ${{ inputs.aws-read-role }}
      - if: inputs.google-read-account != ''
        uses: google-github-actions/auth@7c6bc770dae815cd3e89ee6cdf493a5fab2cc093 # v3.0.0
        with:
          workload_identity_provider: ${{ inputs.google-provider }}
          service_account: ${{ inputs.google-read-account }}

      - name: Write the dashboard
        id: site
        env:
          BENCH_CI: ${{ steps.install.outputs.python }}
          BENCH_CI_INPUT_MATRIX: ${{ inputs.matrix }}
          BENCH_CI_INPUT_STORE: ${{ inputs.store }}
          BENCH_CI_INPUT_DASHBOARD: ${{ inputs.dashboard }}
          BENCH_CI_INPUT_ARGS: ${{ inputs.args }}
          BENCH_CI_INPUT_TOKEN: ${{ github.token }}
          BENCH_CI_INPUT_AWS_REGION: ${{ inputs.aws-region }}
          BENCH_CI_INPUT_S3_ENDPOINT: ${{ inputs.s3-endpoint }}
          BENCH_CI_INPUT_S3_ACCESS_KEY_ID: ${{ secrets.s3-access-key-id }}
          BENCH_CI_INPUT_S3_SECRET_ACCESS_KEY: ${{ secrets.s3-secret-access-key }}
        run: exec "$BENCH_CI" -I -m bench_ci github site
      - if: inputs.dashboard == 'artifact'
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ needs.candidates.outputs.artifacts }}-dashboard-${{ github.run_attempt }}
          path: ${{ steps.site.outputs.folder }}
          if-no-files-found: error
      - if: inputs.dashboard == 'pages'
        uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          name: ${{ needs.candidates.outputs.artifacts }}-dashboard-${{ github.run_attempt }}
          path: ${{ steps.site.outputs.folder }}

  # A job of its own, since an environment changes the identity with which a job signs in to a cloud.
  pages:
    needs: dashboard
    if: ${{ !cancelled() && inputs.dashboard == 'pages' && needs.dashboard.result == 'success' }}
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 20
    concurrency: bench-ci-pages
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
        with:
          artifact_name: ${{ needs.dashboard.outputs.artifact }}
