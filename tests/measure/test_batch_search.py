import textwrap

import pytest
from helpers import bench_ci

from bench_ci.execute.fork_server import Failure
from bench_ci.measure.batch_search import largest_batch


@pytest.mark.parametrize("largest", [1, 2, 3, 63, 64, 65, 1000, 123_457])
def test_finds_the_exact_size_and_tries_none_that_is_bound_to_overflow(largest):
    tried = []

    def peak_at(batch):
        tried.append(batch)
        return 5000 + 70 * batch

    assert largest_batch(peak_at, 5000 + 70 * largest) == (largest, 5000 + 70 * largest)
    assert max(tried) <= max(largest, 2)
    assert len(tried) <= 2 * largest.bit_length()


def test_growth_beyond_the_forecast_and_a_device_that_runs_out():
    assert largest_batch(lambda batch: batch**2, 10_000)[0] == 100
    assert largest_batch(lambda batch: batch if batch <= 37 else None, 10_000)[0] == 37


def test_a_case_that_never_fits_fails_and_one_that_never_grows_is_skipped():
    with pytest.raises(Failure, match="even at batch size 1") as too_large:
        largest_batch(lambda batch: 2e9, 1e9)
    with pytest.raises(Failure, match="does not grow") as constant:
        largest_batch(lambda batch: 100, 1e9)
    assert (too_large.value.skipped, constant.value.skipped) == (False, True)


def test_the_command_tells_running_out_of_memory_from_other_errors(tmp_path):
    source = """
        import os, pathlib, signal, torch
        from bench_ci import Workload, benchmark

        @benchmark(params={"beyond_two": ["fits", "killed", "broken"]})
        def rows(ctx, beyond_two):
            assert pathlib.Path("/proc/self/oom_score_adj").read_text() == "1000\\n"
            if ctx.batch_size > 2 and beyond_two == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            if ctx.batch_size > 2 and beyond_two == "broken":
                raise ValueError("bad shape")
            return Workload(torch.neg, args=(torch.ones(ctx.batch_size, 125_000),))
    """
    (tmp_path / "rows.py").write_text(textwrap.dedent(source))
    done = bench_ci("batch-size", "rows.py", "--memory", "5.5MB", "--json", cwd=tmp_path)
    assert done.code == 1
    fits, killed, broken = done.rows(metric="batch_size")
    assert (fits["value"], killed["value"], broken["verdict"]) == (5, 2, "error")
    assert "at batch size 4: ValueError: bad shape" in broken["reason"]


@pytest.mark.parametrize("flags", [("--memory", "lots"), ("--memory", "0GB"), ("--batch-size", "4")])
def test_bad_flags_are_named(flags):
    done = bench_ci("batch-size", "science", *flags)
    assert done.code == 2
    assert flags[0] in done.err
