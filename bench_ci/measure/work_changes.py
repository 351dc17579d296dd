"""How two work profiles differ, in words, the most telling first."""

from collections import Counter
from collections.abc import Iterator, Mapping

from bench_ci.model.units import show
from bench_ci.model.work_digest import BOOKKEEPING
from bench_ci.protocol import Function, Site, WorkProfile
from bench_ci.util.secrets import redact

MOST_OF_A_KIND, MOST_LINES = 3, 7
Sites = Mapping[str, list[Site]]


def work_changes(base: WorkProfile, head: WorkProfile, sites: tuple[Sites, Sites] = ({}, {})) -> list[str]:
    """Empty if the work is the same. A change that only some ranks have names the first of them."""
    pairs = zip((base, *base.other_ranks), (head, *head.other_ranks), strict=False)
    of_ranks = [_of_one_rank(old, new, sites) for old, new in pairs]
    lines: dict[str, str] = {}
    for rank, some in enumerate(of_ranks):
        for line in some:
            lines.setdefault(line, line if all(line in other for other in of_ranks) else f"on rank {rank}, {line}")
    return list(lines.values())[: MOST_LINES + MOST_OF_A_KIND]


def _of_one_rank(base: WorkProfile, head: WorkProfile, sites: tuple[Sites, Sites]) -> list[str]:
    """Each kind of change has a line before any has a second."""
    kinds = [
        list(kind)[:MOST_OF_A_KIND]
        for kind in (
            _collectives(base, head),
            _changed_code(base, head),
            _operator_calls(base, head, sites),
            _operator_inputs(base, head, sites[1]),
            _python_calls(base, head),
            _values(base, head),
            _native_code(base, head),
            _allocations(base, head),
        )
    ]
    kept = sorted((place, kind) for kind, lines in enumerate(kinds) for place in range(len(lines)))[:MOST_LINES]
    return [kinds[kind][place] for kind, place in sorted(pair[::-1] for pair in kept)]


def _named(function: Function) -> str:
    return f"`{function.name.replace('.<locals>', '')}`" if function.file else function.name.strip("<>")


def _place(function: Function) -> str:
    return f", at {function.file}:{function.line}" if function.file else ""


def _collectives(base: WorkProfile, head: WorkProfile) -> Iterator[str]:
    old, new = (
        Counter({(int(size), name): calls for name, sizes in side.collectives.items() for size, calls in sizes.items()})
        for side in (base, head)
    )
    for key in sorted(old | new, reverse=True):
        if old[key] != new[key]:
            yield f"`{key[1]}` of {show(key[0], 'B')} {old[key]:,} → {new[key]:,} calls"


def _changed_code(base: WorkProfile, head: WorkProfile) -> Iterator[str]:
    for key, new in sorted(head.functions.items(), key=lambda item: -item[1].calls):
        if (old := base.functions.get(key)) and old.code != new.code and (new.own or old.calls == new.calls):
            yield f"{_named(new)} has other code{_place(new)}"


def _python_calls(base: WorkProfile, head: WorkProfile) -> Iterator[str]:
    old, new = (Counter({key: one.calls for key, one in side.functions.items()}) for side in (base, head))
    known = base.functions | head.functions
    moved = [key for key in known if old[key] != new[key]]
    # Built-in functions nearly always repeat what another line says, so they are named only as a last resort.
    moved = [key for key in moved if known[key].file] or moved * (base.operators == head.operators)
    for key in sorted(moved, key=lambda key: (not known[key].own, not known[key].file, -abs(new[key] - old[key]))):
        yield f"{_named(known[key])} {old[key]:,} → {new[key]:,} calls{_place(known[key])}"


def _operator_calls(base: WorkProfile, head: WorkProfile, sites: tuple[Sites, Sites]) -> Iterator[str]:
    old, new = (Counter({name: sum(one.values()) for name, one in side.operators.items()}) for side in (base, head))
    # The order of first use breaks ties, which puts an operator before those that it calls.
    moved = [name for name in head.operators | base.operators if old[name] != new[name]]
    for name in sorted(moved, key=lambda name: (name in BOOKKEEPING, -abs(new[name] - old[name]))):
        more, fewer = (side.get(name, []) for side in (sites[::-1] if new[name] > old[name] else sites))
        yield f"`{name}` {old[name]:,} → {new[name]:,} calls{_origin(more, fewer)}"


def _origin(more: list[Site], fewer: list[Site]) -> str:
    """The line that makes most of the added calls. Lines are matched by their text, since edits move them."""
    added: Counter[tuple[str, str]] = Counter()
    for sign, some in ((1, more), (-1, fewer)):
        for site in some:
            added[site.file, site.text] += sign * site.calls
    best = max(more, key=lambda site: (added[site.file, site.text], site.calls), default=None)
    return f", from {best.file}:{best.line}" if best else ""


def _operator_inputs(base: WorkProfile, head: WorkProfile, sites: Sites) -> Iterator[str]:
    for name in sorted(head.operators, key=BOOKKEEPING.__contains__):
        old, new = Counter(base.operators.get(name, {})), Counter(head.operators[name])
        if (lost := old - new) and (gained := new - old):
            origin = _origin(sites[name], []) if len(sites.get(name, ())) == 1 else ""
            yield f"`{name}` takes {gained.most_common(1)[0][0]} in place of {lost.most_common(1)[0][0]}{origin}"


def _values(base: WorkProfile, head: WorkProfile) -> Iterator[str]:
    lines = {}  # a global may be both held and named
    for key, new in head.values.items():
        if (old := base.values.get(key, new)) != new and not (key in head.functions and key in base.functions):
            file, _, name = key.partition(":")
            change = "has changed" if "#" in (old[0], new[0]) else f"{old} → {new}"
            # A name holds the keys of the dictionaries on the way to the value.
            lines[name, change] = f"`{redact(name)}` {change}" + f", in {file}" * bool(file)
    yield from lines.values()


def _native_code(base: WorkProfile, head: WorkProfile) -> Iterator[str]:
    if base.generated != head.generated:
        yield "the compiler generates other code"
        return
    for name in base.libraries | head.libraries:
        if base.libraries.get(name) != head.libraries.get(name):
            sides = [side for side, profile in (("base", base), ("head", head)) if name in profile.libraries]
            yield f"{name} differs" if len(sides) == 2 else f"only {sides[0]} loads {name}"


def _allocations(base: WorkProfile, head: WorkProfile) -> Iterator[str]:
    if base.allocated != head.allocated:
        old, new = (show(side.allocated, "B") for side in (base, head))
        yield f"allocates {old} → {new}" if old != new else f"allocates {base.allocated:,} → {head.allocated:,} B"
