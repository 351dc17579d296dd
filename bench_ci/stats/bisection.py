"""Where in a row of steps a change began, from noisy readings of single steps. See docs/reference/methods.md."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

# In natural-log odds. One wild round must not outweigh two ordinary ones.
MOST_FOR_A_ROUND = 3.0
CERTAIN = 12.0
SURE_ENOUGH = 0.97


def needs_totals(typical: Sequence[float], total: Sequence[float], threshold: float) -> bool:
    """Whether the search must follow total time, since most of the ends' difference is not in every call.

    Other load throws totals about, so their scatter is no reason to give up typical calls that show the slowdown.
    """
    usual = statistics.median(typical)
    doubt = statistics.stdev(total) if usual > math.log1p(threshold) and len(total) > 1 else 0.0
    return usual < (statistics.median(total) - doubt) / 2


def timing_evidence(readings: Sequence[float], at_the_end: Sequence[float]) -> float:
    """How much likelier these log ratios are for a step that is as slow as the last, than as fast as the first."""
    size = statistics.median(at_the_end)
    # A few rounds can agree by luck, and a step may have smaller changes of its own.
    spread = max(statistics.stdev(at_the_end), size / 4, 1e-9)
    odds = (size * (reading - size / 2) / spread**2 for reading in readings)
    return sum(min(max(one, -MOST_FOR_A_ROUND), MOST_FOR_A_ROUND) for one in odds)


@dataclass
class Posterior:
    """Step 0 is good and step `last` is bad."""

    last: int
    evidence: dict[int, float] = field(default_factory=dict)
    """The log odds that a step is bad, from its own readings."""
    skipped: set[int] = field(default_factory=set)
    cleared: set[int] = field(default_factory=set)
    """Steps that were compared with the one before, and were no worse."""

    def add(self, step: int, evidence: float) -> None:
        self.evidence[step] = self.evidence.get(step, 0.0) + evidence

    def gaps(self) -> dict[tuple[int, int], float]:
        """For each two neighbours that can be measured, the probability that the change came between them."""
        usable = [step for step in range(self.last + 1) if step not in self.skipped]
        scores, from_here_on = {}, 0.0
        for before, after in zip(usable[-2::-1], usable[::-1], strict=False):
            from_here_on += self.evidence.get(after, 0.0)
            scores[before, after] = from_here_on + math.log(after - before) - CERTAIN * (after in self.cleared)
        best = max(scores.values())
        total = sum(math.exp(score - best) for score in scores.values())
        return {gap: math.exp(score - best) / total for gap, score in reversed(scores.items())}

    def likeliest(self) -> tuple[int, int]:
        gaps = self.gaps()
        return max(gaps, key=gaps.__getitem__)

    def next_step(self) -> int | None:
        """The step whose reading tells most, or none once one gap stands out."""
        gaps = self.gaps()
        if max(gaps.values()) >= SURE_ENOUGH:
            return None
        bad_by, so_far = {}, 0.0
        for (_, after), probability in list(gaps.items())[:-1]:
            bad_by[after] = so_far = so_far + probability
        return min(bad_by, key=lambda step: abs(bad_by[step] - 0.5))
