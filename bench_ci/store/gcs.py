"""A store in Google Cloud Storage."""

import os
from contextlib import suppress
from functools import partial

import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError, NotFound, PreconditionFailed
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, TransportError
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption

from bench_ci.store.bucket import CONNECT_SECONDS, PASSING_STATUSES, REPLY_SECONDS, Bucket

_BROKEN_TRANSFERS = (requests.RequestException, urllib3.exceptions.HTTPError, TransportError, DataCorruption)
# The library's own retries would block for two minutes on every request.
_ONE_TRY = {"retry": None, "timeout": (CONNECT_SECONDS, REPLY_SECONDS)}


class Gcs(Bucket):
    errors = (GoogleAPICallError, GoogleAuthError, *_BROKEN_TRANSFERS)

    def __init__(self, bucket: str, prefix: str) -> None:
        self.prefix = prefix
        self.url = f"gs://{bucket}/{prefix}"
        # Otherwise the library asks about the bucket in the background, for traces that we do not keep.
        os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        # Objects need no project, and the credentials of a federated sign-in name none.
        self.client = self.send("open", "", lambda: Client(project=None))
        self.bucket = self.client.bucket(bucket)

    def keys(self, prefix: str) -> list[str]:
        found: list[str] = []
        options = {"prefix": self.prefix + prefix, "page_size": 1000, **_ONE_TRY}

        def next_page(token: str | None) -> str | None:
            listing = self.bucket.list_blobs(page_token=token, **options)
            found.extend([blob.name.removeprefix(self.prefix) for blob in next(listing.pages)])
            return str(listing.next_page_token) if listing.next_page_token else None

        token = None
        while token := self.send("list", prefix, partial(next_page, token)):
            pass
        return found

    def read(self, key: str) -> bytes | None:
        def download() -> bytes | None:
            try:
                return bytes(self.bucket.blob(self.prefix + key).download_as_bytes(**_ONE_TRY))
            except NotFound:
                return None  # A missing bucket answers the same, but every read follows a listing or a write.

        return self.send("read", key, download)

    def create(self, key: str, data: bytes) -> bool:
        def upload() -> bool:
            try:
                self.bucket.blob(self.prefix + key).upload_from_string(
                    data, "application/octet-stream", if_generation_match=0, checksum="crc32c", **_ONE_TRY
                )
            except PreconditionFailed:
                return False
            return True

        return self.send("write", key, upload)

    def delete(self, key: str) -> None:
        def remove() -> None:
            with suppress(NotFound):
                self.bucket.blob(self.prefix + key).delete(**_ONE_TRY)

        self.send("delete", key, remove)

    def close(self) -> None:
        self.client.close()

    def may_pass(self, error: Exception) -> bool:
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
