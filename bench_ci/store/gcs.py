"""A store in Google Cloud Storage."""

import json
import os
from contextlib import suppress

import requests
import urllib3
from google.api_core.exceptions import Forbidden, GoogleAPICallError, NotFound, PreconditionFailed
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, OAuthError, RefreshError, TransportError
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption

from bench_ci.store.objects import CONNECT_SECONDS, PASSING_STATUSES, REPLY_SECONDS, Objects, request

_BROKEN_TRANSFERS = (requests.RequestException, urllib3.exceptions.HTTPError, TransportError, DataCorruption)
# The library's own retries would block for two minutes on every request.
_ONE_TRY = {"retry": None, "timeout": (CONNECT_SECONDS, REPLY_SECONDS)}
_PASSING_OAUTH_ERRORS = ("temporarily_unavailable", "server_error", "internal_failure")


class Gcs(Objects):
    errors = (GoogleAPICallError, GoogleAuthError, *_BROKEN_TRANSFERS)

    def __init__(self, bucket: str, prefix: str) -> None:
        self.prefix = prefix
        self.url = f"gs://{bucket}/{prefix}"
        # Otherwise the library asks about the bucket in the background, for traces that we do not keep.
        os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        self.client = self._sign_in("")
        self.bucket = self.client.bucket(bucket)

    @request("open")
    def _sign_in(self, key: str) -> Client:
        return Client(project=None)  # Objects need no project, and the credentials of a federated sign-in name none.

    @request("list")
    def keys(self, prefix: str, deep: bool = True) -> list[str]:
        delimiter = None if deep else "/"
        listing = self.bucket.list_blobs(prefix=self.prefix + prefix, delimiter=delimiter, page_size=1000, **_ONE_TRY)
        names = [blob.name for blob in listing]
        return [name.removeprefix(self.prefix) for name in (names if deep else listing.prefixes)]

    @request("read")
    def read(self, key: str) -> bytes | None:
        try:
            return bytes(self.bucket.blob(self.prefix + key).download_as_bytes(**_ONE_TRY))
        except NotFound:
            return None  # A missing bucket answers the same, but every command also lists.

    @request("write")
    def create(self, key: str, data: bytes, overwrite: bool = False) -> bool:
        options = {"if_generation_match": None if overwrite else 0, "checksum": "crc32c", **_ONE_TRY}
        blob = self.bucket.blob(self.prefix + key)
        try:
            blob.upload_from_string(data, "application/octet-stream", **options)
        except PreconditionFailed:
            return False
        except Forbidden:
            # A write to a name that is taken needs the right to delete, and rights are checked before the condition.
            if overwrite or not blob.exists(**_ONE_TRY):
                raise
            return False
        return True

    @request("delete")
    def delete(self, key: str) -> None:
        with suppress(NotFound):
            self.bucket.blob(self.prefix + key).delete(**_ONE_TRY)

    def close(self) -> None:
        self.client.close()

    def may_pass(self, error: BaseException) -> bool:
        if isinstance(error, GoogleAPICallError):
            return error.code in PASSING_STATUSES
        if isinstance(error, RefreshError | OAuthError):
            return _sign_in_may_pass(error)
        return isinstance(error, _BROKEN_TRANSFERS)

    def cause(self, error: Exception) -> str:
        if isinstance(error, DefaultCredentialsError):
            return f"no usable Google credentials; sign in, or set GOOGLE_APPLICATION_CREDENTIALS ({error})"
        if isinstance(error, RefreshError | OAuthError):
            return f"signing in failed: {': '.join(dict.fromkeys(map(str, error.args)))}"
        if isinstance(error, NotFound):
            return "the bucket does not exist (HTTP 404)"
        if isinstance(error, GoogleAPICallError) and error.code in (401, 403):
            return f"access denied: {error}"
        return str(error)


def _sign_in_may_pass(error: RefreshError | OAuthError) -> bool:
    """google-auth sets `retryable` only for keys. Of a federated sign-in it keeps the reply's body, and no status."""
    if error.retryable or isinstance(error.__cause__, TransportError):
        return True
    if len(error.args) != 2 or not isinstance(body := error.args[1], str):
        return False
    try:
        said = json.loads(body)["error"]
    except ValueError:
        return True  # a gateway's page, since the services themselves refuse in JSON
    except (KeyError, TypeError):
        return False
    return said.get("code") in PASSING_STATUSES if isinstance(said, dict) else said in _PASSING_OAUTH_ERRORS
