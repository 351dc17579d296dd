name: Stands in for actions/cache
description: Notes the key, and restores nothing.
inputs:
  path: {description: ""}
  key: {description: ""}
  restore-keys: {description: ""}
runs:
  using: composite
  steps:
    - shell: bash
      env: {KEY: "${{ inputs.key }}"}
      run: echo "$KEY" >>"$STAND_INS/cache-keys"
