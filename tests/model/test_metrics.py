from bench_ci.model.metrics import METRICS, of_kind


def test_what_is_compared_by_growth_is_a_cost():
    """For any other, `compare` would call a regression an improvement."""
    assert {METRICS[name].better for name in of_kind("timed", "repeated", "exact")} == {"lower"}
