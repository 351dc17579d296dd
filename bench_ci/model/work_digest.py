"""What results keep of a work profile, so that two nights can be compared.

It is one text, which a long history reads quickly and holds once. Each line has a name, its calls and a hash: of an
operator's inputs, or of the code of one of the repository's functions.
"""

import re
from collections.abc import Iterator
from itertools import chain, zip_longest

from bench_ci.protocol import WorkProfile
from bench_ci.util.digest import digest

MOST_OF_A_KIND = 60
CUT = "..."
"""The last line of a digest that leaves out the names with the fewest calls."""
_LINE = re.compile(r"^(.+) (\d{1,18}) (\w+)$", re.MULTILINE | re.ASCII)


def work_digest(profile: WorkProfile) -> str:
    """Empty where the counts vary from call to call."""
    if profile.concurrent:
        return ""
    # A comprehension is part of its function's code, and from Python 3.12 on no call of its own.
    own = {name: one for name, one in profile.functions.items() if one.own and not name.endswith("comp>")}
    kinds: tuple[list[tuple[str, int, list[str]]], ...] = (
        [(name.replace(".<locals>", ""), one.calls, one.code) for name, one in own.items()],
        [(name, sum(inputs.values()), sorted(inputs)) for name, inputs in profile.operators.items()],
        [
            (f"c10d::{name} of {size} B", calls, [])
            for name, sizes in profile.collectives.items()
            for size, calls in sizes.items()
        ],
    )
    kept = [one for kind in kinds for one in sorted(kind, key=lambda one: (-one[1], one[0]))[:MOST_OF_A_KIND]]
    lines = [f"{' '.join(name.split())} {calls} {digest(*hashed, length=4)}" for name, calls, hashed in kept]
    return "\n".join(lines + [CUT] * any(len(kind) > MOST_OF_A_KIND for kind in kinds))


def differences(old: str, new: str, same_python: bool) -> Iterator[str]:
    """Each kind of difference has a line before any has a second. Code has another hash under another Python."""
    if not old or not new:
        return
    before, after = ({name: (int(calls), mark) for name, calls, mark in _LINE.findall(text)} for text in (old, new))
    # A name that a cut digest lacks may still have been called.
    names = [
        name
        for name in after | before
        if (name in before or not old.endswith(CUT)) and (name in after or not new.endswith(CUT))
    ]
    calls = {name: (before.get(name, (0,))[0], after.get(name, (0,))[0]) for name in names}
    altered = [name for name in names if name in before and name in after and before[name][1] != after[name][1]]
    moved = [name for name in names if calls[name][0] != calls[name][1]]
    moved.sort(key=lambda name: (name in BOOKKEEPING, -abs(calls[name][1] - calls[name][0])))
    recounted = {name: "`{}` {:,} → {:,} calls".format(name, *calls[name]) for name in moved}
    reshaped = [name for name in altered if "::" in name and name not in recounted]
    reshaped.sort(key=BOOKKEEPING.__contains__)
    kinds = (
        [f"`{name}` has other code" for name in altered if "::" not in name and same_python],
        [line for name, line in recounted.items() if "::" in name],
        [line for name, line in recounted.items() if "::" not in name],
        [f"`{name}` takes other shapes, types or strides" for name in reshaped],
    )
    yield from filter(None, chain.from_iterable(zip_longest(*kinds)))


# Other operators call these for themselves, so they come last.
BOOKKEEPING = {
    f"aten::{name}"
    for name in ("as_strided", "empty", "empty_like", "empty_strided", "resize_", "resolve_conj", "resolve_neg")
}
