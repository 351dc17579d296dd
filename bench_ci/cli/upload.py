"""`bench-ci upload`: results into a store."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bench_ci.model.units import counted
from bench_ci.util.errors import BenchError, InputError
from bench_ci.util.secrets import redact

if TYPE_CHECKING:
    from bench_ci.model.results import Results
    from bench_ci.store.writing import Receipt

STORE_HELP = "A folder, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, git:BRANCH (on origin) or git+URL#BRANCH."


def upload(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Results files, folders or stores.")],
    store: Annotated[str, typer.Option(metavar="URL", help=STORE_HELP)],
    as_json: Annotated[bool, typer.Option("--json", help="Print what went where as JSON.")] = False,
) -> None:
    """Keep results in a store, and verify that they arrived.

    Uploading the same results again stores nothing new, so it is always safe to repeat.

    \b
    Example:
      bench-ci upload results/ --store s3://my-bucket/benchmarks
    """
    from bench_ci.cli.sources import load_sources

    # Once a folder is a store it is read as one, and new files beside its objects would be passed over.
    if store and any(Path(source).resolve() == Path(store).resolve() for source in sources if source):
        raise InputError(f"{redact(store)} is both a SOURCE and the store; give the store a place of its own")
    receipts = _upload_and_print(load_sources(sources), store, sources)
    if as_json:
        objects = [_as_json(receipt) for receipt in receipts]
        print(json.dumps({"version": 1, "verdict": "pass", "rows": [], "store": redact(store), "objects": objects}))


def upload_and_print(results: "list[Results]", url: str, sources: list[str]) -> None:
    """`sources` are where the results lie on disk, for the command that finishes a failed upload."""
    _upload_and_print(results, url, sources)


def _upload_and_print(results: "list[Results]", url: str, sources: list[str]) -> "list[Receipt]":
    from bench_ci.execute.provenance import current_job, with_branch
    from bench_ci.model.results import Revision
    from bench_ci.store import is_store, writing
    from bench_ci.store.attribution import attributed

    if not any(map(is_store, sources)):
        results = attributed(results, current_job(), with_branch(Revision(commit=os.environ.get("GITHUB_SHA", ""))))
    try:
        receipts = writing.upload(results, url)
    except BenchError as error:
        if not any(one.cases for one in results):
            raise type(error)(redact(f"nothing to upload: there are no cases in {', '.join(sources)}")) from error
        command = shlex.join(["bench-ci", "upload", *sources, "--store", url])
        advice = f"The results are still on disk. Once the cause is fixed, this finishes the upload:\n  {command}"
        raise type(error)(redact(f"{error}\n{advice}")) from error
    for receipt in receipts:
        print(f"{_describe(receipt)}\n  {receipt.address}", file=sys.stderr)
    if empty := sum(not one.cases for one in results):
        print(f"left out: {counted(empty, 'run')} with no cases", file=sys.stderr)
    new = sum(receipt.created for receipt in receipts)
    print(f"Verified {counted(len(receipts), 'run')} in {redact(url)} by checksum, {new} new.", file=sys.stderr)
    return receipts


def _describe(receipt: "Receipt") -> str:
    results = receipt.results
    commit = f"at {results.revision.commit[:12]}" if results.revision.commit else "with no commit"
    device = "an unnamed device" if results.device.id == "unknown" else results.device.id
    what = f"{counted(len(results.cases), 'case')} on {device} {commit}"
    remarks = {
        "unfinished": not results.finished,
        "superseded by a later upload": receipt.superseded,
        f"supersedes {counted(len(receipt.supersedes), 'earlier upload')}": bool(receipt.supersedes),
        "kept apart from branch history": not receipt.in_history and not receipt.superseded,
    }
    said = "; ".join(remark for remark, holds in remarks.items() if holds)
    return f"{'stored' if receipt.created else 'already stored'}: {what}" + (f" ({said})" if said else "")


def _as_json(receipt: "Receipt") -> dict[str, Any]:
    return {
        "url": receipt.address,
        "checksum": receipt.entry.checksum,
        "created": receipt.created,
        "in_history": receipt.in_history,
        "id": receipt.results.id,
        "commit": receipt.results.revision.commit,
        "device": receipt.results.device.id,
        "cases": len(receipt.results.cases),
    }
