"""Holds a case's declared work against what the machine's probes reached beside it."""

from bench_ci.protocol import Inspection, Rates

# Causal masks and sparse units can halve the work that is declared. Beyond that, the peak is another type's.
MOST_OF_PEAK = 2.0
# No hardware does more than this many times the probes: 4-bit sparse products, or a better way to read memory.
MOST_FLOPS, MOST_BANDWIDTH = 12.0, 4.0


def utilization(inspection: Inspection, rates: list[Rates], latencies: list[float]) -> list[float]:
    """One for each round, or none where the peak is not known."""
    peak = max((one.peak for one in rates), default=0.0)
    ratios = [inspection.work["flops"] / seconds / 1e9 / peak for seconds in latencies] if peak else []
    has_a_faster_type = any(one.fastest > MOST_OF_PEAK * peak for one in rates)
    return [] if has_a_faster_type and min(ratios, default=0.0) > MOST_OF_PEAK else ratios


def impossible(inspection: Inspection, rates: list[Rates], latency: float) -> str:
    """Why the work cannot have been done in that time, if it cannot."""
    work = inspection.work
    limits = [
        ("flops", "GFLOP/s", max(one.fastest for one in rates), MOST_FLOPS),
        # Caches are many times as fast as memory.
        ("bytes", "GB/s", max(one.bandwidth for one in rates) * inspection.from_memory, MOST_BANDWIDTH),
    ]
    for name, unit, probed, most in limits:
        if probed and latency > 0 and (rate := work.get(name, 0.0) / latency / 1e9) > most * probed:
            return (
                f"would run at {rate:,.0f} {unit}, which this device cannot: its probes reach {probed:,.0f}. "
                f"The call leaves work undone, or the `{name}` that it declares are too many"
            )
    return ""
