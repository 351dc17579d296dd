"""A store in S3, or in any service that speaks its protocol."""

import base64
import hashlib
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from urllib3.exceptions import HTTPError

from bench_ci.store.objects import CONNECT_SECONDS, PASSING_STATUSES, REPLY_SECONDS, Objects, request

# A bare "404" has lost the body that tells a missing key from a missing bucket.
_PASSING_CODES = ("RequestTimeout", "BadDigest", "404")
_CONFLICT = 409  # another conditional write to the key is under way
_BROKEN_TRANSFERS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    HTTPError,  # botocore 1.36 lets it through when the body of an error breaks off
)


class S3(Objects):
    errors = (BotoCoreError, ClientError, HTTPError)

    def __init__(self, bucket: str, prefix: str) -> None:
        self.bucket, self.prefix = bucket, prefix
        self.url = f"s3://{bucket}/{prefix}"
        config = Config(
            # We retry by ourselves: botocore does not for a conflict, nor for a body that breaks off.
            retries={"mode": "standard", "total_max_attempts": 1},
            # A write carries its MD5, which every service checks. R2 and others refuse a second checksum beside it.
            request_checksum_calculation="when_required",
            connect_timeout=CONNECT_SECONDS,
            read_timeout=REPLY_SECONDS,
        )
        try:
            self.client = boto3.Session().client("s3", config=config)
        except (BotoCoreError, ValueError) as error:
            raise self.failure("open", "", error) from error

    @request("list")
    def keys(self, prefix: str, deep: bool = True) -> list[str]:
        options: dict[str, Any] = {} if deep else {"Delimiter": "/"}
        paginator = self.client.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=self.bucket, Prefix=self.prefix + prefix, **options)
        found = pages.search("Contents[].Key" if deep else "CommonPrefixes[].Prefix")
        return [key.removeprefix(self.prefix) for key in found if key]

    @request("read")
    def read(self, key: str) -> bytes | None:
        try:
            return self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"].read()
        except self.client.exceptions.NoSuchKey:
            return None

    @request("write")
    def create(self, key: str, data: bytes, overwrite: bool = False) -> bool:
        md5 = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        options: dict[str, Any] = {} if overwrite else {"IfNoneMatch": "*"}
        try:
            self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=data, ContentMD5=md5, **options)
        except ClientError as error:
            if _status(error) == 412:
                return False
            raise
        return True

    @request("delete")
    def delete(self, key: str) -> None:
        self.client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def close(self) -> None:
        self.client.close()

    def may_pass(self, error: BaseException) -> bool:
        if not isinstance(error, ClientError):
            return isinstance(error, _BROKEN_TRANSFERS)
        code = error.response.get("Error", {}).get("Code")
        return _status(error) in (*PASSING_STATUSES, _CONFLICT) or code in _PASSING_CODES

    def cause(self, error: Exception) -> str:
        if isinstance(error, NoCredentialsError):
            return "no AWS credentials were found; sign in, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        if not isinstance(error, ClientError):
            return str(error)
        details = error.response.get("Error", {})
        denied = "access denied: " if _status(error) in (401, 403) else ""
        return f"{denied}{details.get('Message', '').rstrip('.')} ({details.get('Code')}, HTTP {_status(error)})"


def _status(error: ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
