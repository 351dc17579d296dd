"""Builds the repository, with the same benchmarks written for each tool."""

import json
import subprocess
import sys
from pathlib import Path

KERNELS = Path(__file__).with_name("kernels.py")

BENCH_CI = """
import kernels
from bench_ci import Workload, benchmark

@benchmark(params={"kernel": list(kernels.KERNELS)})
def planted(kernel):
    return Workload(kernels.make(kernel))
"""
COMPILED = """
import torch, kernels
from bench_ci import Workload, benchmark

@benchmark
def tiny(ctx):
    return Workload(kernels.with_delay(ctx.compile(lambda x: x.sin() + 1)), args=(torch.rand(8),))

@benchmark
def fused():
    return Workload(kernels.fusable, args=(torch.rand(512, 1024),))
"""
MATRIX = "benchmarks: [eager.py, {what: compiled.py, axes: {backend: inductor}}]"
ASV = """
import kernels

class Planted:
    params = list(kernels.KERNELS)
    def setup(self, kernel):
        self.call = kernels.make(kernel)
    def time_call(self, kernel):
        self.call()
"""
PYTEST = """
import kernels, pytest

@pytest.mark.parametrize("kernel", kernels.KERNELS)
def test_call(benchmark, kernel):
    benchmark(kernels.make(kernel))
"""


def _asv_configuration(torch_folder: str) -> str:
    """Its environment borrows this one's torch and installing is one copy, so that neither counts against its time."""
    site = "import shutil, site; folder = site.getsitepackages()[0]; "
    install = f"shutil.copy('{{build_dir}}/kernels.py', folder); open(folder + '/t.pth', 'w').write({torch_folder!r})"
    return json.dumps(
        {
            "version": 1,
            "project": "kernels",
            "repo": ".",
            "branches": ["main"],
            "environment_type": "virtualenv",
            "pythons": [f"{sys.version_info.major}.{sys.version_info.minor}"],
            "benchmark_dir": "asv_benchmarks",
            "build_command": [],
            "uninstall_command": [],
            "install_command": [f'python -c "{site}{install}"'],
        }
    )


class Repository:
    def __init__(self, folder: Path, torch_folder: str) -> None:
        self.folder = folder
        files = {
            "eager.py": BENCH_CI,
            "compiled.py": COMPILED,
            "both.yaml": MATRIX,
            "asv_benchmarks/__init__.py": "",
            "asv_benchmarks/planted.py": ASV,
            "asv.conf.json": _asv_configuration(torch_folder),
            "test_planted.py": PYTEST,
            ".gitignore": "env/\nresults/\nkernels/\n__pycache__/\n.*_cache/\n.benchmarks/\n",
        }
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        self.git("init", "-qb", "main")
        self.base = self.commit()

    def git(self, *arguments: str) -> str:
        command = ["git", "-c", "user.name=trial", "-c", "user.email=trial@example.invalid", *arguments]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, addition: str = "") -> str:
        """The library as it is on base, with these lines at its end."""
        (self.folder / "kernels.py").write_text(KERNELS.read_text() + addition)
        self.git("add", "-A")
        self.git("commit", "-qm", "trial", "--allow-empty")
        return self.git("rev-parse", "HEAD")
