"""From a store's URL to the place that holds it."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote

from bench_ci.store.folder import Folder
from bench_ci.store.layout import MARKER, layout_version
from bench_ci.store.objects import Objects
from bench_ci.util.errors import InputError
from bench_ci.util.secrets import redact

_BUCKET = re.compile(r"(s3|gs)://([^/]*)/?(.*)", re.I | re.S)
_GIT = re.compile(r"git:(?!//)|git\+")
_FORMS = "a folder, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, git:BRANCH or git+URL#BRANCH"


def is_store(url: str) -> bool:
    if _BUCKET.match(url) or _GIT.match(url):
        return True
    try:
        return (_folder(url) / MARKER).is_file()
    except OSError:
        return False  # Whoever reads it as a plain file or folder reports the same error by name.


@contextmanager
def open_store(url: str, create: bool = False) -> Iterator[Objects]:
    """A folder must already hold a store, unless `create` is set."""
    with closing(_place(url)) as objects:
        if (marker := objects.read(MARKER)) is not None:
            objects.version = layout_version(marker, objects.address(MARKER))
        elif isinstance(objects, Folder) and not create:
            raise InputError(f"there is no store at {objects.url}; `bench-ci upload` creates one")
        yield objects


def _place(url: str) -> Objects:
    if bucket := _BUCKET.match(url):
        return _open_bucket(url, *bucket.groups())
    if _GIT.match(url):
        from bench_ci.store.git_branch import GitBranch

        return GitBranch(url)
    # A mistyped URL, or an unset variable, must not become a folder on a runner that is about to be thrown away.
    if not url.strip() or (re.match(r"\s*([\w+.-]{2,}:|://)|git@", url) and not url.startswith("file://")):
        raise InputError(f"'{redact(url)}' is not a store; give {_FORMS}")
    if os.path.isfile(_folder(url)):  # noqa: PTH113 (pathlib's raises where access is denied)
        raise InputError(f"{_folder(url)} is a file; give {_FORMS}")
    return Folder(_folder(url))


def _folder(url: str) -> Path:
    if url.startswith("file://"):
        return Path(unquote(url.removeprefix("file://")))
    return Path(url).expanduser() if url.startswith("~/") else Path(url)


def _open_bucket(url: str, scheme: str, bucket: str, path: str) -> Objects:
    parts = [part for part in path.split("/") if part]
    if not re.fullmatch(r"\w[\w.-]*\w", bucket, re.A) or {".", ".."} & set(parts):
        raise InputError(f"'{redact(url)}' is not a bucket's URL; write it like {scheme.lower()}://BUCKET/PREFIX")
    prefix = "".join(f"{part}/" for part in parts)
    if scheme.lower() == "s3":
        from bench_ci.store.s3 import S3

        return S3(bucket, prefix)
    from bench_ci.store.gcs import Gcs

    return Gcs(bucket, prefix)
