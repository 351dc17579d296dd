name: Stands in for actions/upload-artifact
description: Copies to $STAND_INS/artifacts. A name is taken once, and one that ends in $LOSE_ARTIFACT never arrives.
inputs:
  name: {description: ""}
  path: {description: ""}
  if-no-files-found: {description: "", default: warn}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        SOURCE: ${{ inputs.path }}
        IF_NONE: ${{ inputs.if-no-files-found }}
      run: |
        [[ -n "$NAME" && "$NAME" != *[\":\<\>\|*?\\/]* ]] || exit 1
        [[ -z "$LOSE_ARTIFACT" || "$NAME" != *"$LOSE_ARTIFACT" ]] || exit 0
        if [[ -z "$(find "$SOURCE" -type f ! -name '.*')" ]]; then [[ "$IF_NONE" != error ]]; exit; fi
        mkdir "$STAND_INS/artifacts/$NAME"
        if [[ -d "$SOURCE" ]]; then cp -r "$SOURCE"/* "$STAND_INS/artifacts/$NAME"; else cp "$SOURCE" "$STAND_INS/artifacts/$NAME"; fi
