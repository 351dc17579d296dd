name: bench-ci upload-stats
description: Keeps benchmark results in a store, and verifies that they arrived.

inputs:
  results:
    description: Files or folders of results, in any format that bench-ci reads.
    required: true
  store:
    description: A folder, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or git:BRANCH.
    required: true
  github-token:
    description: For a git store.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Install bench-ci
      id: install
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/../.github/actions/install/install.sh"

    - name: Upload
      shell: bash
      env:
        BENCH_CI: ${{ steps.install.outputs.python }}
        BENCH_CI_MATRIX_LEG: ${{ strategy.job-index }}
        BENCH_CI_INPUT_RESULTS: ${{ inputs.results }}
        BENCH_CI_INPUT_STORE: ${{ inputs.store }}
        BENCH_CI_INPUT_TOKEN: ${{ inputs.github-token }}
      run: exec "$BENCH_CI" -I -m bench_ci github upload
