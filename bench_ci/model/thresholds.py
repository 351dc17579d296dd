"""A benchmark's own thresholds: by metric, and under DEFAULT one that takes the place of `--threshold`."""

from collections.abc import Mapping

from bench_ci.model.metrics import METRICS, percentile_of
from bench_ci.protocol import DEFAULT

Thresholds = Mapping[str, float]


def overridden(thresholds: Thresholds, by: Thresholds) -> dict[str, float]:
    return dict(by) if DEFAULT in by else {**thresholds, **by}


def threshold_of(metric: str, thresholds: Thresholds, usual: float, least: float = 0.0, exact: bool = False) -> float:
    """Only a threshold that names the metric goes below its floor, `least`, or gives an `exact` count any room."""
    if takes_threshold(metric) and metric in thresholds:
        return thresholds[metric]
    if exact or not takes_threshold(metric):
        return 0.0 if exact else usual
    # A slower call moves all of these, so a loose latency would otherwise fail through them.
    follows_latency = percentile_of(metric) or (metric in METRICS and METRICS[metric].kind in ("timed", "derived"))
    general = thresholds.get(DEFAULT, usual)
    return max(thresholds.get("latency", general) if follows_latency else general, least)


def takes_threshold(metric: str) -> bool:
    return metric not in METRICS or METRICS[metric].kind in ("timed", "derived", "repeated")
