"""How long `gate` takes on many rows, each with a target of its own: python benchmarks/gate_speed.py"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(folder: Path, rows: int, own_targets: bool) -> float:
    cases = [(f"kernel{row // 10}", row % 10) for row in range(rows)]
    lines = [f"{name},latency,1.0,ms,cpu,{width}" + ",1.0" * own_targets for name, width in cases]
    header = "benchmark,metric,value,unit,device,width" + ",target" * own_targets
    (folder / "rows.csv").write_text("\n".join([header, *lines]))
    targets = [
        f"- {{benchmark: {name}, case: {{width: {width}}}, metric: latency, value: 1, unit: ms}}"
        for name, width in cases
    ]
    (folder / "targets.yaml").write_text("\n".join(["device: {kind: cpu}", "targets:", *targets]))
    flags = [] if own_targets else ["--targets", "targets.yaml"]
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "bench_ci", "gate", "rows.csv", "--json", *flags],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for own_targets in (True, False):
            small = statistics.median(seconds(Path(scratch), 10_000, own_targets) for _ in range(3))
            large = seconds(Path(scratch), 100_000, own_targets)
            source = "a target column" if own_targets else "a targets file"
            print(f"with {source}: 10,000 rows in {small:.1f} s, 100,000 in {large:.1f} s ({large / small:.1f} times)")
