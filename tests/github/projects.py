"""Small projects of each kind that `init` knows, and wheels that stand for torch's builds."""

import zipfile

from helpers import commit_all, write

SUITE = "import kernels\n\ndef test_double(benchmark):\n    benchmark(kernels.double, 1)\n"
PYPROJECT = """
    [project]
    name = "kernels"
    version = "1"
    requires-python = ">=3.10"
    dependencies = ["torch>=2.9", "helper"]

    [build-system]
    requires = ["setuptools"]
    build-backend = "setuptools.build_meta"
"""
LIBRARY = "def double(x):\n    return 2 * x\n"
SRC_LAYOUT = {"pyproject.toml": PYPROJECT, "src/kernels/__init__.py": LIBRARY, "tests/perf/test_speed.py": SUITE}
FLAT_LAYOUT = {"pyproject.toml": PYPROJECT, "kernels/__init__.py": LIBRARY}
REQUIREMENTS = {"requirements.txt": "torch==2.9.0\nhelper==1", "kernels.py": LIBRARY}
EXTENSION = SRC_LAYOUT | {
    "setup.py": "from setuptools import Extension, setup\nsetup(ext_modules=[Extension('kernels.c', ['c.c'])])",
    "c.c": "int answer = 42;",
}


def project(folder, files):
    for name, text in files.items():
        write(folder / name, text)
    commit_all(folder)
    return folder


def wheel(folder, name, version, *requires):
    stem = f"{name.replace('-', '_')}-{version}"
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as archive:
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        archive.writestr(f"{stem}.dist-info/METADATA", "\n".join([*lines, *map("Requires-Dist: {}".format, requires)]))
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        archive.writestr(f"{stem}.dist-info/RECORD", "")
