"""Splits cases over shards, the same way on every machine."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bench_ci.model.plan import Plan
from bench_ci.model.results import Shard
from bench_ci.plan.balance import balance
from bench_ci.plan.cases import Planned
from bench_ci.plan.durations import expected_seconds
from bench_ci.util.digest import digest
from bench_ci.util.errors import InputError


@dataclass
class Share:
    cases: list[Planned]
    shard: Shard
    note: str
    """How the cases were split, if they were."""


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard takes I/N with I from 1 to N, like 1/4, not '{text}'")
    return int(found[1]), int(found[2])


def take_shard(
    cases: list[Planned], index: int, count: int, runner: str, durations: Mapping[str, float], plan: Plan | None = None
) -> Share:
    planned = plan.runner(runner) if plan else None
    if planned and planned.shards != count:
        raise InputError(f"the plan gives this runner {planned.shards} shards, so pass --shard I/{planned.shards}")
    shares, note = _deal(cases, count, planned.durations if planned else durations)
    mine = set(shares[index - 1])
    if not mine and not (planned and planned.estimated):
        raise InputError(f"shard {index}/{count} has no cases, as there are only {len(cases)}; use fewer shards")
    shard = Shard(
        runner=runner,
        index=index,
        count=count,
        cases=len(cases) * (len(plan.runners) if plan else 1),
        fingerprint=fingerprint(one.case.id for one in cases),
        split=_digest(_digest(sorted(share)) for share in shares),
        plan=plan.id if plan else "",
    )
    return Share([one for one in cases if one.case.id in mine], shard, note if count > 1 else "")


def _deal(cases: list[Planned], count: int, durations: Mapping[str, float]) -> tuple[list[list[str]], str]:
    # Neighbours in this order cost about the same, which is all there is to go by without durations.
    ordered = sorted(cases, key=lambda one: (bool(one.skip), one.settings.backend, one.case.id))
    ids = [one.case.id for one in ordered]
    runnable = [one.case for one in ordered if not one.skip]
    seconds = expected_seconds(runnable, durations)
    if not seconds:
        note = "Shards are balanced by count, since no case has a recorded duration."
        return [ids[start::count] for start in range(count)], note
    shares = [[ids[position] for position in share] for share in balance(seconds, min(count, len(runnable)))]
    shares += [[] for _ in range(count - len(shares))]
    for position in range(len(runnable), len(ids)):
        shares[position % count].append(ids[position])
    known = sum(case.id in durations for case in runnable)
    return shares, f"Shards are balanced by duration, which is recorded for {known} of {len(runnable)} cases."


def fingerprint(ids: Iterable[str]) -> str:
    return _digest(sorted(ids))


def _digest(lines: Iterable[str]) -> str:
    return digest("\n".join(lines))
