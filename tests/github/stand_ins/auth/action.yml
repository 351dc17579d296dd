name: Stands in for google-github-actions/auth
description: Notes the account.
inputs:
  workload_identity_provider: {description: ""}
  service_account: {description: ""}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        ACCOUNT: ${{ inputs.service_account }}
      run: echo "$GITHUB_JOB $ACCOUNT" >>"$STAND_INS/sign-ins"
