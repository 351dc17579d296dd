name: Stands in for actions/download-artifact
description: A missing name is an error. A pattern may match nothing, and gives a folder each only if several match.
inputs:
  name: {description: ""}
  pattern: {description: ""}
  path: {description: ""}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        PATTERN: ${{ inputs.pattern }}
        TARGET: ${{ inputs.path }}
      run: |
        shopt -s nullglob
        found=("$STAND_INS/artifacts/"${NAME:-$PATTERN})
        ((${#found[@]})) || exit 0
        mkdir -p "$TARGET"
        if ((${#found[@]} == 1)); then cp -r "${found[0]}/." "$TARGET"; else cp -r "${found[@]}" "$TARGET"; fi
