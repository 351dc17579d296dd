import os
import textwrap

import pytest
import torch

from bench_ci.worker.building import Context


@pytest.fixture
def context():
    """Makes the `ctx` of an eager case on the CPU, to call a benchmark's function directly."""

    def make(**changes):
        usual = {"device": torch.device("cpu"), "dtype": torch.float32, "mode": "inference", "size": "small"}
        return Context(**usual | {"batch_size": None, "compile": lambda fn, **_: fn} | changes)

    torch.manual_seed(0)
    return make


@pytest.fixture
def older_python():
    """The torch 2.9 environment, which has torch_xla, torchvision and timm."""
    if not (python := os.environ.get("BENCH_CI_XLA_PYTHON")):
        pytest.skip("BENCH_CI_XLA_PYTHON names no interpreter")
    return python


_BASE = """
    import torch

    class BenchmarkModel:
        PRECISIONS = ("fp32", "fp16")

        def __init__(self, test, device, batch_size=None, extra_args=()):
            assert test in ("train", "eval") and device == "cpu"
            recorded = self.DEFAULT_TRAIN_BSIZE if test == "train" else self.DEFAULT_EVAL_BSIZE
            if not (batch_size or recorded):
                raise NotImplementedError(f"no {test} test")
            if batch_size not in (None, recorded) and not getattr(self, "ALLOW_CUSTOMIZE_BSIZE", True):
                raise NotImplementedError("one batch size only")
            self.batch_size = batch_size or recorded
            # The real default is fp16 on CUDA only.
            precision = extra_args[extra_args.index("--precision") + 1] if extra_args else "fp16"
            if precision not in self.PRECISIONS:
                raise NotImplementedError(f"no {precision}")
            self.dtype = {"fp32": torch.float32, "fp16": torch.float16}[precision]
            torch.manual_seed = lambda seed: torch.default_generator.manual_seed(1337)
"""
_MODEL = """
    import torch
    from torchbenchmark.base import BenchmarkModel

    class Model(BenchmarkModel):
        DEFAULT_TRAIN_BSIZE, DEFAULT_EVAL_BSIZE, ALLOW_CUSTOMIZE_BSIZE = {settings}

        def get_module(self):
            x = torch.randn(self.batch_size, 8, dtype=self.dtype)
            return torch.nn.Sequential(torch.nn.Linear(8, 4, dtype=self.dtype), torch.nn.Dropout()), {inputs}
"""


@pytest.fixture
def torchbench_checkout(tmp_path):
    """A stand-in with the layout and the `Model` interface of pytorch/benchmark."""
    files = {
        "__init__.py": "",
        "base.py": _BASE,
        "models/perceptron/__init__.py": _MODEL.format(settings="16, 32, True", inputs="(x,)"),
        "models/by_keyword/__init__.py": _MODEL.format(settings="None, 5, False", inputs="{'input': x}"),
        "canary_models/grid/__init__.py": _MODEL.format(settings="None, 2**20, True", inputs="(x,)"),
        "canary_models/half/__init__.py": _MODEL.format(settings="1, 1, True; PRECISIONS = ['fp16']", inputs="(x,)"),
        "canary_models/not_installed/__init__.py": "import a_library_that_is_absent",
    }
    for name, source in files.items():
        path = tmp_path / "checkout/torchbenchmark" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
    return tmp_path / "checkout"
