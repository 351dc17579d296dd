"""With this folder on PYTHONPATH, `--device xpu` is the device of queues.py."""

import importlib.util
import sys
from pathlib import Path


class Finder:
    def find_spec(self, name, *_):
        ours = name == "bench_ci.worker.devices.xpu"
        return importlib.util.spec_from_file_location(name, Path(__file__).with_name("queues.py")) if ours else None


sys.meta_path.insert(0, Finder())
