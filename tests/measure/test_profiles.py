from bench_ci.measure.profiles import is_disturbed


def test_a_stalled_profile_is_told_from_the_profiler_s_own_cost():
    assert is_disturbed({"aten::mm": [6e-3, 1]}, latency=300e-6)
    assert not is_disturbed({"aten::mm": [400e-6, 1]}, latency=300e-6)
    assert not is_disturbed({"aten::add": [3e-3, 300]}, latency=300e-6)
