"""MinIO and fake-gcs-server on loopback. `.ci/install-servers` installs them."""

import os
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import boto3
import requests

TOOLS = Path(__file__).parents[2] / ".tools" / "bin"
PROGRAMS = {"s3": TOOLS / "minio", "gs": TOOLS / "fake-gcs-server"}
ENDPOINT_VARIABLES = {"s3": "AWS_ENDPOINT_URL_S3", "gs": "STORAGE_EMULATOR_HOST"}
KEY, SECRET = "testkey", "testsecret"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(scheme):
    """Gives the endpoint of a fresh server for `s3` or `gs`."""
    port = free_port()
    address = f"127.0.0.1:{port}"
    with tempfile.TemporaryDirectory(prefix="bench-ci-server-") as folder, Path(folder, "log").open("w+") as log:
        if scheme == "s3":
            flags = ["server", "--quiet", "--address", address, "--certs-dir", f"{folder}/certs", f"{folder}/data"]
            health = "/minio/health/cluster"
        else:
            flags = ["-scheme", "http", "-host", "127.0.0.1", "-port", str(port), "-backend", "memory"]
            flags += ["-public-host", address, "-external-url", f"http://{address}", "-log-level", "error"]
            health = "/_internal/healthcheck"
        env = {"HOME": folder, "PATH": os.environ["PATH"], "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
        env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
        env |= {"MINIO_DRIVE_SYNC": "off", "MINIO_API_ODIRECT": "off", "NO_GCE_CHECK": "true"}
        server = subprocess.Popen([PROGRAMS[scheme], *flags], env=env, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 60
            while not _answers(f"http://{address}{health}"):
                assert server.poll() is None and time.monotonic() < deadline, Path(log.name).read_text()
                time.sleep(0.05)
            yield f"http://{address}"
        finally:
            server.kill()
            server.wait()


def _answers(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


def new_bucket(scheme, endpoint):
    name = f"bench-{uuid.uuid4().hex[:12]}"
    if scheme == "s3":
        client = boto3.client("s3", endpoint_url=endpoint, aws_access_key_id=KEY, aws_secret_access_key=SECRET)
        client.create_bucket(Bucket=name)
    else:
        requests.post(f"{endpoint}/storage/v1/b?project=test", json={"name": name}, timeout=30).raise_for_status()
    return f"{scheme}://{name}"
