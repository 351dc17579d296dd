"""The folder that a measured interpreter runs, so that nothing is installed into its environment."""

import shutil
from pathlib import Path

from bench_ci.model.places import PACKAGE

# Written for any Python, so that an old one gets a message instead of a syntax error.
_MAIN = """\
import sys

if sys.version_info < (3, 10):
    sys.exit("bench-ci needs Python 3.10 or later, and this is %d.%d" % sys.version_info[:2])
from bench_ci.worker.server import main

main()
"""
# Every Python subprocess of a worker runs this as it starts, and then the sitecustomize.py that this one hides.
_STARTUP = """\
import os
import sys

here, ours = os.path.dirname(__file__), sys.modules.pop("sitecustomize")
sys.path[:] = [entry for entry in sys.path if entry != here]
if sys.version_info >= (3, 10) and "BENCH_CI_CHECKOUT" in os.environ:
    sys.path.insert(0, os.path.dirname(here))
    from bench_ci.worker.imports import Checkout

    del sys.path[0]
    Checkout(os.environ["BENCH_CI_CHECKOUT"])
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = ours
"""


def write_bundle(folder: Path) -> Path:
    for name in ("worker", "suites"):
        shutil.copytree(PACKAGE / name, folder / "bench_ci" / name)
    for name in ("__init__.py", "api.py", "protocol.py"):
        shutil.copy2(PACKAGE / name, folder / "bench_ci")
    (folder / "__main__.py").write_text(_MAIN)
    (folder / "startup").mkdir()
    (folder / "startup/sitecustomize.py").write_text(_STARTUP)
    return folder
