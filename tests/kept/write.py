"""Writes this version's set of the files that users keep: `python tests/kept/write.py`, once for each release.

Two commits of a small project are really measured. The second makes `gemv` slower, `scale` wrong and `pad` crash.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet

from bench_ci import __version__
from bench_ci.github import comment
from bench_ci.github.alerts import issues, worklist

BENCHMARKS = """\
import kernels
import torch
from bench_ci import Workload, benchmark

@benchmark(params={"width": [256]})
def gemv(width):
    return Workload(kernels.gemv, args=(torch.randn(width, width), torch.randn(width)), reference=torch.mv)

@benchmark
def scale():
    return Workload(kernels.scale, args=(torch.randn(4096),), reference=lambda x: x * 2)

@benchmark
def pad():
    return Workload(kernels.pad, args=(torch.randn(4096),))

@benchmark(devices=["cuda"])
def on_a_gpu():
    return Workload(torch.relu, args=(torch.randn(4096),))
"""
KERNELS = """\
import os
def gemv(w, x): return [w @ x for _ in range({repeats})][0]
def scale(x): return x * {factor}
def pad(x): return {padded}
"""
MATRIX = """\
runners:
  cpu: {labels: ubuntu-24.04, shards: 2}
benchmarks:
  - {what: ../layers.py, axes: {threads: 1}}
targets: targets
"""
SERVING = """\
import torch
from bench_ci import Metric, Workload, benchmark

@benchmark(percentiles=[99], threshold={"accepted": "1%"})
def draft():
    return Workload(torch.ones, args=(8,), metrics=lambda y: {"accepted": Metric(y.sum(), "tokens", "higher")})

@benchmark(ranks=[2])
def gather():
    return Workload(torch.distributed.all_gather, args=([torch.ones(8), torch.ones(8)], torch.ones(8)))
"""
KEPT = ("matrices", "plan.json", "results", "compared", "store", "export.csv", "confirmed", "accepted.yaml", "serving")


def call(*words, code=0, **env):
    done = subprocess.run(words, env=os.environ | env, stdout=subprocess.PIPE, text=True)
    assert done.returncode == code, done.stdout
    return done.stdout


def bench_ci(line, code=0, night=None):
    job = {"GITHUB_REPOSITORY": "org/project", "GITHUB_EVENT_NAME": "schedule", "GITHUB_RUN_ID": str(night)}
    return call(sys.executable, "-m", "bench_ci", *line.split(), code=code, **(job if night else {}))


def commit(**kernels):
    Path("kernels.py").write_text(KERNELS.format(**kernels))
    call("git", "add", "layers.py", "kernels.py", "matrices")
    call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "change")
    return call("git", "rev-parse", "HEAD").strip()


def measure():
    call("git", "init", "-qb", "main")
    Path("matrices/targets").mkdir(parents=True)
    Path("matrices/bench.yaml").write_text(MATRIX)
    Path("layers.py").write_text(BENCHMARKS)
    first = commit(repeats=1, factor=2, padded="x.repeat(2)")
    # Results without a time are the only ones to use the store's dates/.
    Path("ranks.csv").write_text(f"benchmark,metric,value,unit,commit\nall_reduce,latency,2.5,ms,{first}\n")
    bench_ci("upload ranks.csv --store store")
    bench_ci("run matrices/bench.yaml --rounds 3 --out first --store store", night=1)
    bench_ci("targets update first --metric latency")

    second = commit(repeats=20, factor=3, padded="os._exit(7)")
    Path("plan.json").write_text(bench_ci("plan matrices/bench.yaml --history store --json"))
    for shard in (1, 2):
        line = f"run matrices/bench.yaml --rounds 2 --plan plan.json --shard {shard}/2 --out results --store store"
        bench_ci(line, code=1, night=2)
    bench_ci(f"compare matrices/bench.yaml --base {first} --threshold 50% --out compared", code=1)
    shutil.rmtree("compared/traces")  # the profiler's own files, which name the machine
    bench_ci("upload compared --store store")
    bench_ci("export store --format csv --out export.csv")

    shutil.copytree("store", "confirmed")
    bench_ci("confirm matrices/bench.yaml -k gemv --store confirmed --out bisected", code=1)
    Path("accepted.yaml").write_text(f'- {{commit: "{second[:10]}", benchmarks: [gemv], reason: it repeats}}\n')
    Path("serving.py").write_text(SERVING)
    bench_ci("run serving.py --rounds 2 --out serving")


def hidden_lines():
    """What an alert's issue and a pull request's comment remember, on GitHub."""
    nothing = SimpleNamespace(items=lambda *_, **__: [])
    answer = worklist.Answer(outcome="confirmed", interval=(0.2, 0.1, 0.3), culprit="c" * 40)
    state = worklist.AlertState(series="gemv", began=1, raised=2, tries=1, answer=answer)
    yield "issue.txt", issues.Tracker(nothing, "key").first_line(issues.Memory(kind="alert", states=[state]))
    memory = comment.Memory(head="a" * 40, labels=[comment.label_hash("bench/cuda")])
    yield "comment.txt", comment.Comment(nothing, 7, "key").first_line(memory)


def refuse_local_names(folder):
    places = (tempfile.gettempdir(), Path.home(), sys.prefix, Path(__file__).parents[2])
    local = re.compile("|".join([*(re.escape(f"{place}/") for place in places), rf"\b{socket.gethostname()}\b"]))
    for file in filter(Path.is_file, folder.rglob("*")):
        text = str(pyarrow.parquet.read_table(file).to_pylist()) if file.suffix == ".parquet" else file.read_text()
        assert not local.search(text), f"{file} holds {local.search(text)[0]}"


def main():
    destination = Path(__file__).resolve().parent / __version__
    if destination.exists():
        sys.exit(f"{destination} exists, and a released version's files never change")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        measure()
        written = Path("written")
        written.mkdir()
        for name in KEPT:
            shutil.move(name, written)
        for name, line in hidden_lines():
            (written / name).write_text(line)
        refuse_local_names(written)
        shutil.move(written, destination)


if __name__ == "__main__":
    main()
