"""Short hashes that stand for cases' ids in `--case`, as in @k3vq2a,7mfd4x. They need no results file to be read."""

import base64
import functools
import re
from collections.abc import Iterable

from bench_ci.util.digest import digest

_LIST = re.compile(r"@[a-z2-7]{6}(,[a-z2-7]{6})*")


def case_hash(case_id: str) -> str:
    """With 30 bits, a given case shares its hash with one of 5,000 others once in 200,000 times."""
    return base64.b32encode(bytes.fromhex(digest(case_id))).decode()[:6].lower()


def as_hashes(case_ids: Iterable[str]) -> str:
    return "@" + ",".join(map(case_hash, case_ids))


@functools.cache
def hashes_in(argument: str) -> frozenset[str]:
    """None in a plain id."""
    return frozenset(argument[1:].split(",") if _LIST.fullmatch(argument) else ())
