name: Stands in for actions/upload-pages-artifact
description: Copies the site to $STAND_INS/artifacts.
inputs:
  name: {description: "", default: github-pages}
  path: {description: ""}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        SOURCE: ${{ inputs.path }}
      run: cp -r "$SOURCE" "$STAND_INS/artifacts/$NAME"
