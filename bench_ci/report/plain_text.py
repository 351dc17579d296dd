"""Plans and uploads, as lines for a terminal or a log."""

from bench_ci.model.plan import Plan
from bench_ci.model.units import counted
from bench_ci.store.writing import Receipt, Uploaded
from bench_ci.util.secrets import redact


def describe_plan(made: Plan) -> str:
    lines = []
    for runner in made.runners:
        parts = [counted(runner.shards, "shard")]
        parts += [f"on {', '.join(runner.runs_on)}"] * bool(runner.runs_on)
        if runner.durations:
            minutes = sum(runner.durations.values()) / 60
            parts.append(f"({minutes:,.1f} min recorded for {len(runner.durations):,} cases)")
        lines.append(f"{runner.name or runner.device}: {' '.join(parts)}")
    return "\n".join([*lines, *made.notes])


def describe_upload(uploaded: Uploaded) -> str:
    receipts = uploaded.receipts
    lines = [f"{_describe(receipt)}\n  {receipt.address}" for receipt in receipts]
    lines += [f"left out: {counted(uploaded.empty, 'run')} with no cases"] * bool(uploaded.empty)
    new = sum(receipt.created for receipt in receipts)
    return "\n".join(
        [*lines, f"Verified {counted(len(receipts), 'run')} in {redact(uploaded.url)} by checksum, {new} new."]
    )


def _describe(receipt: Receipt) -> str:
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
