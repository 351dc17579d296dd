name: Stands in for actions/deploy-pages
description: Notes the files of the site.
inputs:
  artifact_name: {description: "", default: github-pages}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.artifact_name }}
      run: ls "$STAND_INS/artifacts/$NAME" >"$STAND_INS/pages"
