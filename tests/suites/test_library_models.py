import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import bench_ci

from bench_ci.suites import _memory, _models, huggingface, timm, torchbench
from bench_ci.worker import tensors
from bench_ci.worker.errors import Skip


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


def call(workload):
    with torch.no_grad():
        return workload.fn(*workload.args, **workload.kwargs)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 2),
        ({"size": "full"}, 4),
        ({"size": "full", "device": torch.device("cuda")}, 32),
        ({"size": "full", "device": torch.device("xla")}, 32),
        ({"size": "full", "batch_size": 7}, 7),
    ],
)
def test_a_recorded_batch_size_is_divided_for_the_device(context, changes, expected):
    assert _models.batch_size(context(**changes), _models.Recorded(64, {"cuda": 2, "cpu": 16})) == expected


@pytest.mark.parametrize(
    ("suite", "library", "extra"), [(huggingface, "transformers", "huggingface"), (timm, "timm", "timm")]
)
def test_a_missing_library_names_its_extra(context, monkeypatch, suite, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ModuleNotFoundError, match=rf"pip install {library} .*'.\[{extra}\]' in a clone"):
        getattr(suite, extra)(context(), next(iter(suite.LISTED)), False)


@pytest.mark.parametrize("model", [*huggingface.LISTED, "ViTModel", "ElectraForMultipleChoice"])
def test_huggingface_models_build_and_run(context, transformers, model):
    workload = huggingface.huggingface(context(), model, False)
    assert all(held.any() for held in tensors.named(fn=workload.fn).values() if held.requires_grad)
    first, *_ = call(workload)
    assert len(first) == 2
    assert first.isfinite().all()
    assert first.std() > 0


@pytest.mark.parametrize(
    ("model", "millions"),
    [("BertForMaskedLM", 110), ("Qwen3ForCausalLM", 596), ("WhisperForConditionalGeneration", 38)],
)
def test_full_sizes_are_the_real_models(context, transformers, monkeypatch, model, millions):
    monkeypatch.setattr(_models, "require_room", lambda ctx, name, needed, **_: pytest.fail(str(round(needed / 4e6))))
    with pytest.raises(pytest.fail.Exception, match=f"^{millions}$"):
        huggingface.huggingface(context(size="full"), model, False)


def test_a_large_model_is_refused_without_being_built(context, transformers, monkeypatch):
    monkeypatch.setattr(_memory, "free_bytes", lambda device: 8e9)
    with pytest.raises(MemoryError, match=r"LlamaForCausalLM needs at least 27\.0 GB"):
        huggingface.huggingface(context(size="full"), "LlamaForCausalLM", False)


def test_a_checkpoint_gives_its_weights_only_when_asked(context, transformers, tmp_path):
    config = transformers.BertConfig(hidden_size=16, num_attention_heads=2, num_hidden_layers=3, vocab_size=50)
    saved = transformers.BertForSequenceClassification(config).eval()
    saved.save_pretrained(tmp_path)
    pretrained, fresh = (huggingface.huggingface(context(), str(tmp_path), asked) for asked in (True, False))
    torch.testing.assert_close(call(pretrained)[0], saved(*pretrained.args).logits)
    assert len(tensors.named(fn=fresh.fn)) < len(tensors.named(fn=pretrained.fn))


@pytest.mark.parametrize(
    ("model", "pretrained", "message"),
    [
        ("bertformaskedml", False, "did you mean BertForMaskedLM"),
        ("BertConfig", False, "has no model 'BertConfig'"),
        (7, False, "name a class, such as"),
        ("BertForMaskedLM", True, "is a class, and has no weights"),
        ("BertForMaskedLM", "maybe", "must be true or false"),
    ],
)
def test_mistakes_in_naming_a_model(context, transformers, model, pretrained, message):
    with pytest.raises((LookupError, ValueError), match=message):
        huggingface.huggingface(context(), model, pretrained)


@pytest.mark.xla
def test_timm_models_in_the_environment_with_torchvision(older_python, tmp_path):
    done = subprocess.run(
        [older_python, Path(__file__).with_name("timm_checks.py"), tmp_path],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == list(timm.LISTED)


def test_every_suite_lists_without_its_library(tmp_path):
    for library in ("transformers", "timm"):
        (tmp_path / f"{library}.py").write_text("raise SystemExit('imported')")
    rows = bench_ci("list", "llm", "science", "huggingface", "timm", "torchbench", "--json", cwd=tmp_path).rows()
    names = [row["benchmark"] for row in rows]
    assert min(names.count("huggingface"), names.count("timm")) >= 10
    assert {"llama", "mixtral_decode", "lennard_jones", "torchbench"} <= set(names)


def test_torchbench_runs_every_model_of_the_checkout(torchbench_checkout):
    flags = ("--mode", "inference,training", "--device", "cpu", "--rounds", 1, "--json")
    done = bench_ci("run", "torchbench", *flags, cwd=torchbench_checkout)
    assert done.code == 0, done.err
    assert {row["case"]: row["reason"] for row in done.rows(metric="accuracy", verdict="pass")} == {
        "torchbench[model=by_keyword]": "",
        "torchbench[model=perceptron]": "",
        "torchbench[model=perceptron,mode=training]": "checked with dropout off",
    }
    assert done.row(verdict="skipped")["reason"] == "the model does not implement training"
    assert [(one["suite"], one["passed"], one["models"]) for one in done.json["suites"]] == [("torchbench", 2, 2)]


@pytest.fixture
def importable_checkout(torchbench_checkout, monkeypatch):
    monkeypatch.syspath_prepend(torchbench_checkout)
    yield
    for name in [name for name in sys.modules if name.startswith(torchbench.PACKAGE)]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("changes", "rows"),
    [({}, 2), ({"size": "full"}, 32), ({"size": "full", "mode": "training"}, 16), ({"batch_size": 9}, 9)],
)
def test_torchbench_batch_sizes(context, importable_checkout, changes, rows):
    assert len(call(torchbench.torchbench(context(**changes), "perceptron"))) == rows


def test_torchbench_s_small_size_leaves_a_grid_its_interior(context, importable_checkout):
    assert len(call(torchbench.torchbench(context(), "grid"))) == 2**14


@pytest.mark.parametrize("changes", [{}, {"size": "full"}, {"batch_size": 9}])
@pytest.mark.parametrize("mode", ["backward", "training"])
def test_a_torchbench_model_without_training_is_skipped_at_any_size(context, importable_checkout, changes, mode):
    with pytest.raises(Skip, match="does not implement training"):
        torchbench.torchbench(context(mode=mode, **changes), "grid")


def test_the_checkout_does_not_choose_the_dtype(context, importable_checkout):
    assert call(torchbench.torchbench(context(), "perceptron")).dtype == torch.float32
    assert call(torchbench.torchbench(context(dtype=torch.float16), "half")).dtype == torch.float16
    with pytest.raises(Skip, match="the model declines: no fp32"):
        torchbench.torchbench(context(), "half")


@pytest.mark.parametrize(
    ("model", "message"), [("perceptorn", "did you mean perceptron"), ("not_installed", "a_library_that_is_absent")]
)
def test_torchbench_names_the_cause(context, importable_checkout, model, message):
    with pytest.raises((LookupError, ImportError), match=message):
        torchbench.torchbench(context(), model)


def test_torchbench_without_a_checkout_says_where_to_put_one(context):
    with pytest.raises(ModuleNotFoundError, match="add its root to PYTHONPATH"):
        torchbench.torchbench(context(), "resnet50")
