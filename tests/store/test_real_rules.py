"""What the real services do and their stand-ins do not, played by the proxy."""

import json
import re

import pytest
from google.auth import identity_pool
from google.auth.exceptions import RefreshError
from google.cloud.storage import Client
from store.samples import parquet_values, run
from store.servers import free_port

from bench_ci.store import gcs
from bench_ci.store.objects import Objects
from bench_ci.store.reading import read_store
from bench_ci.store.writing import upload
from bench_ci.util.errors import ServiceError

only_gcs = pytest.mark.parametrize("bucket", ["gs"], indirect=True)
SIGNED_IN = {
    "/identity": {"value": "the job's identity"},
    "/exchange": {"access_token": "federated", "expires_in": 3600},
}


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_write_has_one_checksum_whatever_the_job_s_settings_say(bucket, proxy, monkeypatch):
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_supported")
    assert upload([run()], bucket)[0].created


@only_gcs
def test_a_role_that_may_only_create_can_repeat_an_upload(bucket, proxy):
    taken, refused = set(), []

    def no_right_to_delete(request):
        names = set(re.findall(rb'"name": "(.*?)"', request.body)[:1])
        if request.method == "DELETE" or names & taken:
            refused.append(request)
            return 403
        taken.update(names)
        return None

    proxy.fault, results = no_right_to_delete, run(value=3)
    assert [upload([results], bucket)[0].created for _ in range(2)] == [True, False]
    assert refused and (read_store(bucket), parquet_values(bucket)) == (([results], []), [3])


@pytest.fixture
def signing_in(proxy, monkeypatch):
    """google-auth's own federated sign-in, as its action sets it up. A path's `faults` come before its answer."""
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{free_port()}")  # so that no release of it can reach Google
    faults = {path: [] for path in SIGNED_IN}

    def answer(request):
        if request.path not in SIGNED_IN:
            return None
        status, body = faults[request.path].pop() if faults[request.path] else (200, SIGNED_IN[request.path])
        return status, (body if isinstance(body, str) else json.dumps(body)).encode()

    credentials = identity_pool.Credentials(
        "a provider",
        "urn:ietf:params:oauth:token-type:jwt",
        token_url=f"{proxy.endpoint}/exchange",
        credential_source={"url": f"{proxy.endpoint}/identity"},
    )
    proxy.fault = answer
    monkeypatch.setattr(gcs, "Client", lambda project: Client(project, credentials))
    return faults


@only_gcs
def test_an_outage_at_either_step_of_signing_in_is_waited_out(bucket, signing_in):
    signing_in["/identity"].append((503, "upstream connect error"))
    signing_in["/exchange"].append((503, {"error": "temporarily_unavailable"}))
    assert upload([run()], bucket)[0].created and not any(signing_in.values())


@only_gcs
def test_a_refused_sign_in_is_not_tried_again(bucket, signing_in):
    signing_in["/exchange"] += [(400, {"error": "invalid_grant"})] * Objects.tries
    with pytest.raises(ServiceError, match=r"signing in failed.*invalid_grant"):
        upload([run()], bucket)
    assert len(signing_in["/exchange"]) == Objects.tries - 1


@only_gcs
@pytest.mark.parametrize(("code", "passes"), [(503, True), (403, False)])
def test_impersonation_is_tried_again_by_the_status_in_its_reply(bucket, code, passes):
    """google-auth sends that request to Google alone, so this is the error as it would raise it."""
    error = RefreshError("Unable to acquire impersonated credentials", json.dumps({"error": {"code": code}}))
    assert gcs.Gcs("any", "").may_pass(error) == passes
