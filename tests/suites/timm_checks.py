"""Run by the interpreter that has timm, which has no pytest. Prints each listed model that passed."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import TestCase

import timm
import torch

from bench_ci.suites import timm as suite

ctx = SimpleNamespace(device=torch.device("cpu"), dtype=torch.float32, mode="inference", size="small", batch_size=None)
torch.manual_seed(0)
torch.set_grad_enabled(False)

for name in suite.LISTED:
    workload = suite.timm(ctx, name, False)
    first, second = workload.fn(*workload.args)
    assert (first - second).norm() > 1e-2 * first.norm(), f"{name}: the output hardly depends on the image"
    print(name)

training_ctx = SimpleNamespace(**vars(ctx) | {"mode": "training", "batch_size": 64})
training = suite.timm(training_ctx, "swin_base_patch4_window7_224", False)
assert torch.equal(training.fn(*training.args), training.fn(*training.args)), "stochastic depth is on"

with TestCase().assertRaisesRegex(LookupError, "did you mean resnet18"):
    suite.timm(ctx, "resnet18x", False)

folder, saved = Path(sys.argv[1]), timm.create_model("test_resnet").eval()
torch.save(saved.state_dict(), folder / "pytorch_model.bin")
(folder / "config.json").write_text(json.dumps({"architecture": "test_resnet", "pretrained_cfg": saved.pretrained_cfg}))
workload = suite.timm(ctx, f"local-dir:{folder}", True)
torch.testing.assert_close(workload.fn(*workload.args), saved(*workload.args))
