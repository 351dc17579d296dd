"""A benchmark's own thresholds: by metric, and under DEFAULT one that takes the place of `--threshold`."""

from collections.abc import Mapping

from bench_ci.model.metrics import METRICS, percentile_of
from bench_ci.protocol import DEFAULT

Thresholds = Mapping[str, float]


def overridden(thresholds: Thresholds, by: Thresholds) -> dict[str, float]:
    return dict(by) if DEFAULT in by else {**thresholds, **by}


def threshold_of(metric: str, thresholds: Thresholds, usual: float, least: float = 0.0) -> float:
    """`least` is the metric's own floor, below which only a threshold that names the metric can go."""
    if not takes_threshold(metric):
        return usual
    if metric in thresholds:
        return thresholds[metric]
    # A slower call moves all of these, so a loose latency would otherwise fail through them.
    follows_latency = percentile_of(metric) or (metric in METRICS and METRICS[metric].kind in ("timed", "derived"))
    general = thresholds.get(DEFAULT, usual)
    return max(thresholds.get("latency", general) if follows_latency else general, least)


def takes_threshold(metric: str) -> bool:
    return metric not in METRICS or METRICS[metric].kind in ("timed", "derived", "repeated")
