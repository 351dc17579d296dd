"""Times the README's steps, from a new environment to a first verdict: python benchmarks/first_verdict.py"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        environment, project = Path(scratch, "environment"), Path(scratch, "project")
        (project / "benchmarks").mkdir(parents=True)
        example = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[0]
        (project / "benchmarks/layers.py").write_text(example)
        install = [environment / "bin/pip", "install", "--constraint", ROOT / "constraints.txt"]
        steps = {
            "a new environment": [sys.executable, "-m", "venv", environment],
            "installing torch": [*install, "torch"],
            "installing bench-ci": [*install, ROOT],
            "the first verdict": [environment / "bin/bench-ci", "run", "benchmarks/"],
        }
        for name, command in steps.items():
            started = time.monotonic()
            subprocess.run(command, cwd=project, check=True, capture_output=True)
            print(f"{name}: {time.monotonic() - started:.0f} s", flush=True)
