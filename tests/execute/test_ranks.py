"""Cases with two gloo ranks, through the real command."""

import json
import os
import socket
import subprocess
import sys

import pytest
from helpers import bench_ci, commit_all, git, processes_mentioning, write, write_benchmarks

pytestmark = [pytest.mark.slow, pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")]

MIXED = """
    import ctypes, pathlib
    from torch import distributed as dist
    from bench_ci import Metric

    def summed(x):
        dist.all_reduce(y := x.clone())
        return y

    def listening():
        own = {os.readlink(link) for link in pathlib.Path("/proc/self/fd").iterdir() if link.exists()}
        rows = [line.split() for kind in ("tcp", "tcp6") for line in open(f"/proc/self/net/{kind}")]
        return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}

    @benchmark(ranks=[2, 100_000])
    def uneven(ctx):
        assert (ctx.world_size, os.environ["RANK"], torch.get_num_threads() > 0) == (2, str(ctx.rank), True)
        assert listening() == {"0100007F"}
        def call(x):
            time.sleep(0.02 * ctx.rank)
            return summed(x[:4])
        held = torch.ones(4 + 10**6 * ctx.rank)
        return Workload(call, (held,), metrics=lambda out: {"own": Metric(ctx.rank, better="lower")})

    @benchmark(ranks=2)
    def alone(ctx):
        return Workload(lambda x: (time.sleep(0.01 * ctx.rank), x + 1)[1], (torch.ones(4),))

    @benchmark(ranks=2, params={"only": ["metrics", "setup", "reference"]})
    def unlike(ctx, only):
        given = {"metrics": lambda out: {"own": Metric(7, better="lower")}, "setup": lambda: None, "reference": summed}
        return Workload(summed, (torch.ones(4),), **({} if ctx.rank else {only: given[only]}))

    @benchmark(ranks=2, accuracy=False)
    def unchecked(ctx):
        return unlike(ctx, "metrics")

    @benchmark(ranks=2)
    def wrong(ctx):
        return Workload(lambda x: summed(x) + ctx.rank, (torch.ones(4),), reference=summed)

    @benchmark(ranks=2, params={"fault": ["raises", "crashes", "other", "size", "dimensions", "none", "skips"]})
    def faulty(ctx, fault):
        if ctx.rank and fault == "skips":
            ctx.skip("not here")
        def goes_wrong(x):
            if fault == "raises":
                raise ValueError("boom")
            if fault == "crashes":
                ctypes.string_at(0)
            if fault == "other":
                dist.broadcast(x, 0)
            if fault == "dimensions":
                summed(x[:2, None, None])
            return summed(x[:2]) if fault == "size" else x
        return Workload(goes_wrong if ctx.rank else summed, (torch.ones(4),))

    @benchmark(ranks=2, params={"fault": ["sleeps", "stops_calling"]})
    def hangs(ctx, fault):
        calls = []
        def stuck_here(x):
            calls.append(1)
            if ctx.rank and fault == "sleeps":
                time.sleep(1000)
            return x * 2 if ctx.rank and len(calls) > 2 else summed(x)
        return Workload(stuck_here, (torch.ones(4),))

    @benchmark(ranks=2, modes=["training"], params={"kind": ["ddp", "fsdp"]})
    def trained(ctx, kind):
        from torch.distributed.fsdp import fully_shard
        model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))
        model = fully_shard(model) if kind == "fsdp" else nn.parallel.DistributedDataParallel(model)
        return Workload(model, (torch.randn(2, 4, 8)[ctx.rank],))

    @benchmark
    def single():
        assert not dist.is_initialized()
        return Workload(torch.neg, (torch.ones(4),))
"""
MATRIX = """
    benchmarks:
      - what: b.py
        overrides:
          - {match: {benchmark: hangs}, timeout: 12s}
          - {match: {benchmark: trained}, settings: {mode: training}}
"""


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    write_benchmarks(folder / "b.py", MIXED)
    (folder / "tmp").mkdir()
    flags = ("--device", "cpu", "--rounds", 1, "--out", "out", "--json")
    done = bench_ci("run", write(folder / "m.yaml", MATRIX), *flags, cwd=folder, env={"TMPDIR": str(folder / "tmp")})
    return folder, done


@pytest.mark.xdist_group("ranks")
class TestRun:
    def test_the_slowest_and_the_largest_rank_count_and_the_straggler_is_named(self, mixed):
        folder, done = mixed
        values = {row["metric"]: row["value"] for row in done.rows(case="uneven[ranks=2]")}
        assert values["latency"] >= 0.02 and values["rank_spread"] > 0.005 and values["peak_memory"] > 4e6
        assert values["own"] == 0.5
        cases = json.loads(next((folder / "out").glob("*.json")).read_text())["cases"]
        assert any("waits for rank 1" in note for one in cases for note in one["notes"])
        assert done.row(case="alone[ranks=2]", metric="latency")["value"] >= 0.01

    def test_one_rank_alone_may_have_metrics_or_a_setup_but_no_reference(self, mixed):
        done = mixed[1]
        assert done.row(case="unlike[only=metrics,ranks=2]", metric="own")["value"] == 7
        assert done.row(case="unchecked[ranks=2]", metric="own")["value"] == 7
        assert done.row(case="unlike[only=setup,ranks=2]", metric="accuracy")["verdict"] == "pass"
        assert "differ in Workload's reference" in done.row(case="unlike[only=reference,ranks=2]")["reason"]

    def test_too_few_cores_fail(self, mixed):
        row = mixed[1].row(case="uneven[ranks=100000]")
        assert (row["verdict"], "needs 100000 cores" in row["reason"]) == ("error", True)

    def test_each_rank_s_output_is_checked(self, mixed):
        row = mixed[1].row(case="wrong[ranks=2]", metric="accuracy")
        assert (row["verdict"], row["reason"].startswith("on rank 1, ")) == ("wrong", True)

    @pytest.mark.parametrize(
        ("benchmark_name", "fault", "reason", "stack"),
        [
            ("faulty", "raises", "rank 1 failed: ValueError: boom", "goes_wrong"),
            ("faulty", "crashes", "rank 1 failed: crashed with SIGSEGV", "goes_wrong"),
            ("faulty", "other", "rank 0 calls allreduce of float[4]; rank 1 calls broadcast", "b.py"),
            ("faulty", "size", "allreduce of float[4]; rank 1 calls allreduce of float[2]", "b.py"),
            ("faulty", "dimensions", "its ranks call different collectives: rank", "b.py"),
            ("faulty", "none", "rank 0 calls allreduce of float[4]; rank 1 has ended its call", ""),
            ("faulty", "skips", "rank 1 skipped, and the others did not: not here", ""),
            ("hangs", "sleeps", "timed out after 12 s: rank 1 did not finish", "stuck_here"),
            ("hangs", "stops_calling", "rank 0 waited for a collective that rank 1 never called", "stuck_here"),
        ],
    )
    def test_a_fault_names_its_rank(self, mixed, benchmark_name, fault, reason, stack):
        row = mixed[1].row(case=f"{benchmark_name}[fault={fault},ranks=2]")
        assert row["verdict"] == "error" and reason in row["reason"]
        assert stack in "\n".join(row["details"])

    def test_the_other_cases_go_on_and_no_process_is_left(self, mixed):
        folder, done = mixed
        passed = {row["case"] for row in done.rows(metric="accuracy", verdict="pass")}
        assert {"single", "uneven[ranks=2]"} < passed
        assert {f"trained[kind={kind},ranks=2,mode=training]" for kind in ("ddp", "fsdp")} < passed
        assert not processes_mentioning(folder / "tmp")


LIBRARY = """
    import time, torch
    from torch import distributed as dist

    def step(x, rank):
        time.sleep({pause} if rank else 0.002)
        dist.all_reduce(y := x.clone())
        for _ in range({gathers}):
            dist.all_gather([torch.empty(250), torch.empty(250)], torch.zeros(250))
        return y

    def other(x, rank):
        return x + {offset} * rank
"""
USES_LIBRARY = """
    import library

    @benchmark(ranks=2, params={"name": ["step", "other"]})
    def call(ctx, name):
        return Workload(getattr(library, name), (torch.ones(4), ctx.rank))
"""


@pytest.fixture
def repository(tmp_path):
    write_benchmarks(tmp_path / "r/b.py", USES_LIBRARY)
    write(tmp_path / "r/library.py", LIBRARY.format(pause=0.002, gathers=0, offset=0))
    commit_all(tmp_path / "r")
    write(tmp_path / "r/library.py", LIBRARY.format(pause=0.08, gathers=1, offset=1))
    commit_all(tmp_path / "r")
    return tmp_path / "r"


def two_agents(folders, *words):
    """As on two machines, each with its own checkout. Gives each one's exit code and output, the leader's first."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    agents = [
        subprocess.Popen(
            [*torchrun, f"--master-port={port}", f"--node-rank={node}", "-m", "bench_ci", *words, "--json"],
            cwd=folder,
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "XDG_CACHE_HOME": str(folder.parent / f"cache{node}")},
            stdout=subprocess.PIPE,
            stderr=(folder.parent / f"errors{node}").open("w"),
            text=True,
        )
        for node, folder in enumerate(folders)
    ]
    try:
        return [(agent.communicate(timeout=900)[0], agent.returncode)[::-1] for agent in agents]
    finally:
        for agent in agents:
            agent.terminate()


def test_a_comparison_under_torchrun_names_the_rank_the_collective_and_the_wrong_output(repository):
    git(repository, "clone", "-q", ".", "../second")
    leader, follower = two_agents(
        [repository, repository.parent / "second"], "compare", "b.py", "--base", "HEAD~", "--threshold", "100%"
    )
    assert leader[1], (repository.parent / "errors0").read_text()
    assert (leader[0], follower) == (1, (1, ""))
    rows = {(row["case"], row["metric"]): row for row in json.loads(leader[1])["rows"]}
    slowed, wrong = rows["call[name=step,ranks=2]", "latency"], rows["call[name=other,ranks=2]", "accuracy"]
    assert slowed["verdict"] == "regressed" and slowed["details"][0].startswith("rank 1 is the straggler")
    assert "`all_gather` of 1.00 kB 0 → 1 calls" in slowed["details"]
    assert wrong["verdict"] == "wrong" and wrong["reason"].startswith("on rank 1, head computes something else")


def test_a_follower_that_cannot_start_fails_the_case(repository):
    (repository.parent / "empty").mkdir()
    leader, follower = two_agents([repository, repository.parent / "empty"], "run", "b.py", "-k", "step")
    (row,) = json.loads(leader[1])["rows"]
    assert (leader[0], follower[0], row["verdict"]) == (1, 1, "error")
    assert row["reason"].startswith("rank 1 failed: its bench-ci has exited with code 2")


def test_bisect_finds_the_commit_that_one_rank_is_wrong_in(repository):
    guilty = git(repository, "rev-parse", "HEAD").strip()
    write(repository / "README", "later")
    commit_all(repository)
    words = ("bisect", "b.py", "-k", "other", "--good", "HEAD~2", "--threshold", "100%", "--out", "../out", "--json")
    assert bench_ci(*words, cwd=repository, hurried=True).row(metric="accuracy")["commit"] == guilty


def test_the_suite_runs_with_its_outputs_checked(tmp_path):
    done = bench_ci(
        "run", "distributed", "--param", "kibibytes=64", "--device", "cpu", "--rounds", 1, "--json", cwd=tmp_path
    )
    assert len(done.rows(metric="accuracy", verdict="pass")) == 7, done.err
    for name, passes in (("all_reduce", 2), ("all_gather", 1)):
        values = {row["metric"]: row["value"] for row in done.rows(benchmark=name)}
        assert values["bus_bandwidth"] == pytest.approx(passes * 65536 / 2 / values["latency"] / 1e9)
