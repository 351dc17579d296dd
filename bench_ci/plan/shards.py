"""Splits cases over shards, the same way on every machine."""

import hashlib
import re

from bench_ci.plan.cases import Planned
from bench_ci.records.errors import InputError
from bench_ci.records.results import Shard


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard takes I/N with I from 1 to N, like 1/4, not '{text}'")
    return int(found[1]), int(found[2])


def take_shard(cases: list[Planned], index: int, count: int, runner: str) -> tuple[list[Planned], Shard]:
    """Deals the cases out in turn, since neighbours cost about the same. Skipped ones, which cost nothing, go last."""
    dealt = sorted(cases, key=lambda one: (bool(one.skip), one.settings.backend, one.case.id))
    mine = {one.case.id for one in dealt[index - 1 :: count]}
    if not mine:
        raise InputError(f"shard {index}/{count} has no cases, as there are only {len(cases)}; use fewer shards")
    fingerprint = hashlib.sha256("\n".join(one.case.id for one in dealt).encode()).hexdigest()[:12]
    shard = Shard(runner=runner, index=index, count=count, cases=len(cases), fingerprint=fingerprint)
    return [one for one in cases if one.case.id in mine], shard
