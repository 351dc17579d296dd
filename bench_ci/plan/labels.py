"""Which parts of a matrix a pull request's labels choose."""

from bench_ci.plan.matrix import Entry, Matrix, Runner

ALL = "bench/all"
ACCEPT = "bench/accept"

Labels = list[str] | None
"""None outside a pull request, where the whole matrix runs."""


def is_chosen(part: Runner | Entry, labels: Labels) -> bool:
    """A part with no labels of its own always runs. Like GitHub, we ignore a label's case."""
    if labels is None or not part.pr_labels:
        return True
    return not _folded(labels).isdisjoint(_folded([ALL, *part.pr_labels]))


def runs_on(entry: Entry, runner: str, labels: Labels) -> bool:
    return is_chosen(entry, labels) and (not entry.runners or runner in entry.runners)


def chosen_runners(matrix: Matrix, labels: Labels) -> dict[str, Runner]:
    """Those that have something to run. A matrix without runners has one, with no name."""
    return {
        name: runner
        for name, runner in (matrix.runners or {"": Runner()}).items()
        if is_chosen(runner, labels) and any(runs_on(entry, name, labels) for entry in matrix.benchmarks)
    }


def known_labels(matrix: Matrix) -> list[str]:
    parts: list[Runner | Entry] = [*matrix.runners.values(), *matrix.benchmarks]
    return sorted(_folded([ALL, *(label for part in parts for label in part.pr_labels)]))


def _folded(labels: list[str]) -> set[str]:
    return {label.casefold() for label in labels}
