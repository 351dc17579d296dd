name: Install bench-ci
description: A part of the reusable workflow. Installs this commit into a private environment.

outputs:
  python:
    description: That environment's interpreter.
    value: ${{ steps.install.outputs.python }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/install.sh"
