import os

# Cloud clients and torch_xla probe metadata servers unless told not to.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testkey",
    AWS_SECRET_ACCESS_KEY="testsecret",
    AWS_DEFAULT_REGION="us-east-1",
    NO_GCE_CHECK="true",
    PJRT_DEVICE="CPU",
    TPU_SKIP_MDS_QUERY="1",
)
# Results record the CI job that made them, which must not depend on where the tests run.
for name in [name for name in os.environ if name.startswith("GITHUB_")]:
    del os.environ[name]
