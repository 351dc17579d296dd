"""The time and memory of the whole `history` command, beside Otava's analysis alone. Run on an idle machine:

python benchmarks/history_speed.py [--store]
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

from made_up_history import suite, write_csv

import bench_ci
from bench_ci.model.results import Results
from bench_ci.model.results_file import dump_results
from bench_ci.store import layout

SERIES, NIGHTS, SAMPLE = 2000, 365, 500


def measure(source: Path) -> tuple[float, str]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "bench_ci", "history", source, "--json"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    assert os.waitstatus_to_exitcode(status) == 1, "the planted steps must fail it"
    return seconds, f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), {usage.ru_maxrss / 1e6:.2f} GB"


def write_store(values, folder: Path) -> None:
    """500 cases of four metrics, with rounds and probes. Only runs are written, since `history` reads no Parquet."""
    metrics = [("latency", "s", "lower"), ("speedup", "x", "higher")]
    metrics += [("compilation_time", "s", "lower"), ("peak_memory", "B", "lower")]
    probes = {name: [9.0, 10.0, 11.0] for name in ("bandwidth@2", "matmul_float32@2", "interpreter")}
    folder.mkdir()
    (folder / layout.MARKER).write_bytes(layout.marker(1))
    for night, column in enumerate(values.T):
        cases = [
            {
                "case": {"benchmark": f"model{number}", "settings": {"backend": "inductor"}},
                "definition": "d",
                "probes": probes,
                "measurements": [
                    {"metric": metric, "unit": unit, "better": better, "value": value, "rounds": [value] * 3}
                    for (metric, unit, better), value in zip(metrics, row, strict=True)
                ],
            }
            for number, row in enumerate(column.reshape(-1, 4).tolist())
        ]
        when = datetime(2025, 1, 1, tzinfo=timezone.utc) + timedelta(night)
        results = Results(
            cases=cases, planned=[one["case"] for one in cases], timestamp=when, revision={"commit": f"{night:040x}"}
        )
        data = dump_results(results)
        path = folder / layout.entry_for(results, data).key
        path.parent.mkdir(parents=True)
        path.write_bytes(data)


def otava(values) -> float:
    from change_detectors import otava_onsets

    started = time.perf_counter()
    for row in values[:SAMPLE]:
        otava_onsets(row)
    return (time.perf_counter() - started) * len(values) / SAMPLE


if __name__ == "__main__":
    compileall.compile_dir(Path(bench_ci.__file__).parent, quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as scratch:
        values, path = suite(SERIES, NIGHTS), Path(scratch) / "history.csv"
        write_csv(values, path)
        seconds, words = sorted(measure(path) for _ in range(3))[1]
        print(f"{SERIES:,} series of {NIGHTS} nights from plain CSV: {words}", flush=True)
        if "--store" in sys.argv:
            write_store(values, Path(scratch) / "store")
            print(f"from a store: {measure(Path(scratch) / 'store')[1]}", flush=True)
        theirs = otava(values)
        print(f"Otava, scaled from {SAMPLE} series: {theirs:.1f} s, {theirs / seconds:.1f} times as long")
