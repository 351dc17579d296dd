name: Stands in for actions/setup-python
description: The tests' own Python is already first on PATH.
inputs:
  python-version: {description: ""}
  cache: {description: ""}
runs:
  using: composite
  steps:
    - {shell: bash, run: python --version}
