"""What results keep of a work profile, so that two nights can be compared.

It is one text, which a long history reads quickly and holds once. Each line has a name, its calls and a hash: of an
operator's inputs, or of the code of one of the repository's functions.
"""

import re
from collections.abc import Iterator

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
    kinds = (
        [(name, one.calls, one.code) for name, one in profile.functions.items() if one.own],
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
    """The most telling first. Another Python compiles the same source to other code."""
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
    yield from (f"`{name}` has other code" for name in altered if "::" not in name and same_python)
    for name in sorted(names, key=lambda name: (name in BOOKKEEPING, -abs(calls[name][1] - calls[name][0]))):
        if calls[name][0] != calls[name][1]:
            yield "`{}` {:,} → {:,} calls".format(name, *calls[name])
        elif name in altered and "::" in name:
            yield f"`{name}` takes other shapes, types or strides"


# Other operators call these for themselves, so they come last.
BOOKKEEPING = {
    f"aten::{name}"
    for name in ("as_strided", "empty", "empty_like", "empty_strided", "resize_", "resolve_conj", "resolve_neg")
}
