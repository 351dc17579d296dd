name: bench-ci comment
description: On workflow_run, posts the comment that a fork's run was not allowed to.

inputs:
  github-token:
    description: Needs to read the run's artifacts and to write to pull requests.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Install bench-ci
      id: install
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/../.github/actions/install/install.sh"

    - name: Comment
      shell: bash
      env:
        BENCH_CI: ${{ steps.install.outputs.python }}
        BENCH_CI_INPUT_TOKEN: ${{ inputs.github-token }}
      run: exec "$BENCH_CI" -I -m bench_ci github comment
