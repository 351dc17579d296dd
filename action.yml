name: bench-ci
description: Tells whether a change made PyTorch code slower or wrong.
branding: {icon: activity, color: orange}

inputs:
  benchmarks:
    description: Matrices, Python files, folders or built-in suites.
    required: true
  store:
    description: Where to keep the results of pushes, tags, schedules and manual runs.
  targets:
    description: A targets file or folder.
  device:
    description: cpu, cuda, rocm, xpu or tpu.
  image:
    description: A Docker image to measure in.
  python:
    description: The interpreter to measure with; by default the job's own.
  setup:
    description: A shell command that builds the code, once for each side.
  args:
    description: Further flags of `bench-ci run` and `bench-ci compare`.
  paths-ignore:
    description: Globs of files. A pull request that changes no others is not measured, and its check passes.
  comment:
    description: always, or on-failure to start a comment only when there is something to act on.
    default: always
  github-token:
    description: For the comment, for fetching the base, and for a git store.
    default: ${{ github.token }}

outputs:
  verdict:
    description: pass, inconclusive or fail; skipped if only ignored paths changed.
    value: ${{ steps.gate.outputs.verdict || 'fail' }}
  results:
    description: The folder that holds the results.
    value: ${{ steps.prepare.outputs.results }}

runs:
  using: composite
  steps:
    - name: Install bench-ci
      id: install
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/.github/actions/install/install.sh"

    - name: Find the base
      id: prepare
      shell: bash
      env:
        BENCH_CI: ${{ steps.install.outputs.python }}
        BENCH_CI_INPUT_BENCHMARKS: ${{ inputs.benchmarks }}
        BENCH_CI_INPUT_PATHS_IGNORE: ${{ inputs.paths-ignore }}
        BENCH_CI_INPUT_COMMENT: ${{ inputs.comment }}
        BENCH_CI_INPUT_TOKEN: ${{ inputs.github-token }}
      run: exec "$BENCH_CI" -I -m bench_ci github prepare

    - name: Measure
      id: measure
      if: steps.prepare.outputs.ignored != 'true'
      shell: bash
      env:
        BENCH_CI: ${{ steps.install.outputs.python }}
        BENCH_CI_MATRIX_LEG: ${{ strategy.job-index }}
        BENCH_CI_INPUT_BASE: ${{ steps.prepare.outputs.base }}
        BENCH_CI_INPUT_RESULTS: ${{ steps.prepare.outputs.results }}
        BENCH_CI_INPUT_BENCHMARKS: ${{ inputs.benchmarks }}
        BENCH_CI_INPUT_TARGETS: ${{ inputs.targets }}
        BENCH_CI_INPUT_DEVICE: ${{ inputs.device }}
        BENCH_CI_INPUT_IMAGE: ${{ inputs.image }}
        BENCH_CI_INPUT_PYTHON: ${{ inputs.python }}
        BENCH_CI_INPUT_SETUP: ${{ inputs.setup }}
        BENCH_CI_INPUT_ARGS: ${{ inputs.args }}
      run: exec "$BENCH_CI" -I -m bench_ci github measure

    - name: Gate
      id: gate
      if: ${{ !cancelled() && steps.prepare.outputs.results != '' }}
      shell: bash
      env:
        BENCH_CI: ${{ steps.install.outputs.python }}
        BENCH_CI_INPUT_OUTCOME: ${{ steps.measure.outcome }}
        BENCH_CI_INPUT_IGNORED: ${{ steps.prepare.outputs.ignored }}
        BENCH_CI_INPUT_COMMENT: ${{ inputs.comment }}
        BENCH_CI_INPUT_RESULTS: ${{ steps.prepare.outputs.results }}
        BENCH_CI_INPUT_BENCHMARKS: ${{ inputs.benchmarks }}
        BENCH_CI_INPUT_TARGETS: ${{ inputs.targets }}
        BENCH_CI_INPUT_DEVICE: ${{ inputs.device }}
        BENCH_CI_INPUT_IMAGE: ${{ inputs.image }}
        BENCH_CI_INPUT_PYTHON: ${{ inputs.python }}
        BENCH_CI_INPUT_ARGS: ${{ inputs.args }}
        BENCH_CI_INPUT_KEPT_AS: ${{ steps.prepare.outputs.artifact }}
        BENCH_CI_INPUT_STORE: ${{ inputs.store }}
        BENCH_CI_INPUT_JOB: ${{ github.job }} ${{ strategy.job-index }}
        BENCH_CI_INPUT_TOKEN: ${{ inputs.github-token }}
      run: exec "$BENCH_CI" -I -m bench_ci github gate

    # Enterprise Server cannot run this version, which is no reason to change the verdict.
    - name: Keep the results
      if: ${{ always() && steps.prepare.outputs.results != '' && steps.prepare.outputs.ignored != 'true' }}
      continue-on-error: true
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.prepare.outputs.artifact }}
        path: ${{ steps.prepare.outputs.results }}

    - name: Leave the comment for a workflow that may post it
      if: ${{ always() && steps.gate.outputs.comment-file != '' }}
      continue-on-error: true
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.gate.outputs.comment-artifact }}
        path: ${{ steps.gate.outputs.comment-file }}
