import os

import pytest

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

# A test with several of these marks belongs to the first.
TIERS = ("docker", "act", "browser", "install", "cuda", "xla", "slow")


def pytest_addoption(parser):
    parser.addoption("--skip-tiers", action="store_true", help="skip the tests that have a command of their own")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Skipping from this one place makes the summary one line for each tier."""
    tier = next(filter(item.get_closest_marker, TIERS), None)
    if tier and item.config.getoption("--skip-tiers"):
        pytest.skip(next(line for line in item.config.getini("markers") if line.startswith(f"{tier}:")))
