"""Counts the requests that a bucket gets, at a proxy in front of MinIO and fake-gcs-server.

Run `.ci/install-servers` first. docs/reference/figures.md has the figures.
"""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import pyarrow.dataset
import pyarrow.fs
from store.proxy import proxying
from store.samples import keys, run
from store.servers import ENDPOINT_VARIABLES, KEY, SECRET, new_bucket, serving

from bench_ci.commands.rebuild import rebuild
from bench_ci.model.results_file import dump_results
from bench_ci.store.layout import entry_for
from bench_ci.store.location import open_store
from bench_ci.store.writing import upload

BENCHMARKS = ("gemv", "attention", "layer_norm")


@contextmanager
def counting(scheme, endpoint):
    with proxying(endpoint) as proxy:
        os.environ[ENDPOINT_VARIABLES[scheme]] = proxy.endpoint
        yield proxy
    os.environ[ENDPOINT_VARIABLES[scheme]] = endpoint


def fill(url, nights):
    """Only the runs, which is quicker than uploading them."""

    def create(night):
        results = run(night, BENCHMARKS)
        data = dump_results(results)
        objects.create(entry_for(results, data).key, data)

    upload([run(nights[0], BENCHMARKS)], url)
    with open_store(url) as objects:
        objects.map(create, nights[1:])


def one_more_upload(scheme, endpoint):
    for size in (10, 1100):
        url = new_bucket(scheme, endpoint)
        fill(url, range(-size, 0))
        held = len(keys(url, "runs/"))
        with counting(scheme, endpoint) as proxy:
            upload([run(0, BENCHMARKS)], url)
        print(f"{scheme}: one more upload to {held:,} runs: {len(proxy.requests)} requests", flush=True)


def one_year(endpoint):
    def read(state):
        with proxying(endpoint) as proxy:
            files = pyarrow.fs.S3FileSystem(
                access_key=KEY, secret_key=SECRET, region="us-east-1", endpoint_override=proxy.endpoint
            )
            folder = f"{url.removeprefix('s3://')}/parquet/benchmark_key=gemv"
            rows = pyarrow.dataset.dataset(folder, filesystem=files).to_table().num_rows
        paths = {request.path for request in proxy.requests if "?" not in request.path}
        runs, parquet = sum("/runs/" in path for path in paths), sum(path.endswith(".parquet") for path in paths)
        print(
            f"s3: one benchmark's year, {state}: {rows} rows from {runs} run objects and {parquet} Parquet files, "
            f"{len(proxy.requests)} requests",
            flush=True,
        )

    url = new_bucket("s3", endpoint)
    for night in range(365):
        upload([run(night, BENCHMARKS)], url)
    read("as uploaded")
    rebuild(url)
    read("after a rebuild")


def main():
    os.environ.update(AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET, AWS_DEFAULT_REGION="us-east-1")
    for scheme in ("s3", "gs"):
        with serving(scheme) as endpoint:
            os.environ[ENDPOINT_VARIABLES[scheme]] = endpoint
            one_more_upload(scheme, endpoint)
            if scheme == "s3":
                one_year(endpoint)


if __name__ == "__main__":
    main()
