"""Other tools' change detectors. Each takes a series in which higher is worse, and gives the onsets of regressions.

pip install asv ruptures && pip install --no-deps apache-otava==0.8.0  (its pins would replace NumPy and SciPy)
"""

from functools import partial
from itertools import pairwise

import numpy as np
import ruptures
from asv import step_detect
from otava.analysis import compute_change_points


def asv_onsets(values: np.ndarray) -> list[int]:
    """As `asv publish` does, with its default threshold."""
    found = step_detect.detect_regressions(step_detect.detect_steps(values.tolist()), threshold=0.05)[2]
    return [after for _, after, _, _ in found or []]


def ruptures_onsets(values: np.ndarray, penalty: float = 3) -> list[int]:
    """It has no default penalty. This is PELT on logarithms, with a modified BIC and the same 3% floor as ours."""
    logs = np.log(values)
    variance = max(1.048 * np.median(np.abs(np.diff(logs))), 1e-3) ** 2
    search = ruptures.KernelCPD(kernel="linear", min_size=3).fit(logs - logs.mean())
    ends = [0, *search.predict(pen=penalty * variance * np.log(len(logs)))]
    levels = [np.median(logs[start:end]) for start, end in pairwise(ends)]
    return [int(onset) for onset, step in zip(ends[1:], np.diff(levels), strict=False) if step > np.log(1.03)]


def otava_onsets(values: np.ndarray) -> list[int]:
    return [one.index for one in compute_change_points(values.tolist())[0] if one.stats.mean_2 > one.stats.mean_1]


DETECTORS = {
    "asv": asv_onsets,
    "ruptures": ruptures_onsets,
    "ruptures, strict": partial(ruptures_onsets, penalty=30),
    "Otava": otava_onsets,
}
