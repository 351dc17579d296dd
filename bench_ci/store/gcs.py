"""A store in Google Cloud Storage."""

import os
from contextlib import suppress

import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError, NotFound, PreconditionFailed
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, TransportError
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption

from bench_ci.store.objects import CONNECT_SECONDS, PASSING_STATUSES, REPLY_SECONDS, Objects, request

_BROKEN_TRANSFERS = (requests.RequestException, urllib3.exceptions.HTTPError, TransportError, DataCorruption)
# The library's own retries would block for two minutes on every request.
_ONE_TRY = {"retry": None, "timeout": (CONNECT_SECONDS, REPLY_SECONDS)}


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
        try:
            self.bucket.blob(self.prefix + key).upload_from_string(data, "application/octet-stream", **options)
        except PreconditionFailed:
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
        return isinstance(error, _BROKEN_TRANSFERS)

    def cause(self, error: Exception) -> str:
        if isinstance(error, DefaultCredentialsError):
            return f"no usable Google credentials; sign in, or set GOOGLE_APPLICATION_CREDENTIALS ({error})"
        if isinstance(error, NotFound):
            return "the bucket does not exist (HTTP 404)"
        if isinstance(error, GoogleAPICallError) and error.code in (401, 403):
            return f"access denied: {error}"
        return str(error)
