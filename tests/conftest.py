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
# Or each of the many processes would compile what it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# A test with several of these marks belongs to the first, and one with none is quick.
TIERS = ("docker", "act", "browser", "install", "cuda", "xla", "slow")


def pytest_addoption(parser):
    parser.addoption("--tier", choices=["quick", *TIERS], help="run only the tests of this tier")


def pytest_collection_modifyitems(config, items):
    if tier := config.getoption("--tier"):
        ours = {item: next(filter(item.get_closest_marker, TIERS), "quick") == tier for item in items}
        config.hook.pytest_deselected(items=[item for item in items if not ours[item]])
        items[:] = filter(ours.get, items)
