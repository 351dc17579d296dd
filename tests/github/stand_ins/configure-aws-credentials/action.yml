name: Stands in for aws-actions/configure-aws-credentials
description: Notes the role, and gives the rest of the job MinIO's keys.
inputs:
  aws-region: {description: ""}
  role-to-assume: {description: ""}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        ROLE: ${{ inputs.role-to-assume }}
        REGION: ${{ inputs.aws-region }}
      run: |
        echo "$GITHUB_JOB $ROLE" >>"$STAND_INS/sign-ins"
        printf '%s\n' AWS_ACCESS_KEY_ID=testkey AWS_SECRET_ACCESS_KEY=testsecret "AWS_DEFAULT_REGION=$REGION" >>"$GITHUB_ENV"
