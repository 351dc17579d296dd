from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from bench_ci.model.case import Case, Settings
from bench_ci.suites import _memory
from bench_ci.suites.llm import benchmarks, generation
from bench_ci.suites.llm.decoder import Decoder
from bench_ci.suites.llm.generation import TOP_K, generate, sampling_step
from bench_ci.suites.llm.shapes import SHAPES
from bench_ci.suites.llm.weights import Matrix, Storage
from bench_ci.targets.reading import read_targets

MODELS = pytest.mark.parametrize("model", ["llama", "mixtral"])
LENGTH, PROMPT = 12, 5


def build(model, dtype=torch.float32, cache_batch=None):
    torch.manual_seed(0)
    return Decoder(SHAPES[model, "small"], Storage(torch.device("cpu"), dtype), LENGTH, cache_batch)


def some_text(batch):
    return torch.randint(2048, (batch, LENGTH), generator=torch.Generator().manual_seed(1))


@MODELS
@pytest.mark.parametrize("batch", [1, 3, 5])
@torch.no_grad()
def test_logits_match_transformers_with_and_without_the_cache(model, batch):
    pytest.importorskip("transformers")
    from transformers_twin import transformers_twin

    whole, cached, text = build(model), build(model, cache_batch=batch), some_text(batch)
    for decoder in (whole, cached):
        # The suite's routers read one channel each; any others must work too.
        torch.manual_seed(2)
        for name, weight in decoder.named_parameters():
            if name.endswith("router"):
                weight.normal_(std=0.1)
    expected = transformers_twin(whole)(text).logits
    torch.testing.assert_close(whole(text, torch.arange(LENGTH)), expected, atol=1e-4, rtol=1e-4)
    logits, _ = generate(sampling_step(cached, batch), text, PROMPT)
    torch.testing.assert_close(logits, expected[:, PROMPT - 1 :], atol=1e-4, rtol=1e-4)


@MODELS
@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16])
@torch.no_grad()
def test_narrow_weights_give_the_same_logits_up_to_rounding(model, dtype):
    exact, narrow = (
        generate(sampling_step(build(model, one, 1), 1), some_text(1), PROMPT)[0] for one in (torch.float32, dtype)
    )
    # For each token, since one that went to another expert would vanish in a mean.
    assert ((narrow - exact).norm(dim=-1) / exact.norm(dim=-1)).max() < 0.05


@torch.no_grad()
def test_a_second_generation_is_not_swayed_by_the_cache_of_the_first():
    step = sampling_step(build("llama", cache_batch=1), 1)
    logits, samples = generate(step, some_text(1), PROMPT)
    generate(step, some_text(1).flip(1), PROMPT)
    assert torch.equal(generate(step, some_text(1), PROMPT)[0], logits)
    assert (logits.topk(TOP_K).indices == samples[..., None]).any(-1).all()


@MODELS
@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16])
def test_no_matrix_is_ever_held_in_float32(model, dtype):
    sizes = []

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            made = func(*args, **(kwargs or {}))
            if isinstance(made, torch.Tensor) and made.dtype == torch.float32 and made.dim() > 1:
                sizes.append(min(made.shape[-2:]))
            return made

    with Watching():
        build(model, dtype)
    assert max(sizes) < SHAPES[model, "small"].width


@MODELS
def test_the_count_of_weights_is_that_of_the_model(model):
    decoder = build(model)
    matrices = sum(module.weight.numel() for module in decoder.modules() if isinstance(module, Matrix))
    routers = sum(weight.numel() for name, weight in decoder.named_parameters() if name.endswith("router"))
    assert decoder.shape.weights(decoder.shape.experts) == matrices + routers


@pytest.mark.parametrize(("model", "gigabytes"), [("llama", 6.61), ("mixtral", 6.44)])
def test_full_sizes_read_as_many_bytes_a_token_as_the_published_int8_figures_imply(model, gigabytes):
    shape = SHAPES[model, "full"]
    assert shape.weights(shape.active_experts) / 1e9 == pytest.approx(gigabytes, abs=0.01)


def test_work_counts_each_new_token_of_each_sequence_but_the_weights_once_a_step(context):
    workload = benchmarks.llama(context(batch_size=3, dtype=torch.bfloat16), new_tokens=4)
    with torch.no_grad():
        assert workload.fn(*workload.args)[1].shape == (3, 4)
    assert workload.tokens == 12
    assert workload.bytes == 4 * 2 * SHAPES["llama", "small"].weights(1)


@pytest.mark.parametrize(("new_tokens", "times"), [(1, [4]), (4, [4, 2])])
def test_the_first_token_s_time_is_the_prompt_s_and_the_rest_are_averaged(context, monkeypatch, new_tokens, times):
    workload = benchmarks.llama(context(), new_tokens=new_tokens)
    clock = iter([*[0, 5, 6, 8, 11][: new_tokens + 1], 20, 29, 30, 34, 40, 46, 50, 57])
    monkeypatch.setattr(generation, "time", SimpleNamespace(perf_counter=clock.__next__))
    with torch.no_grad():
        found = {name: one.value for name, one in workload.metrics(None).items()}
    assert found == dict(zip(("time_to_first_token", "time_between_tokens"), times, strict=False))


def test_a_model_that_cannot_fit_is_refused_before_it_is_built(context, monkeypatch):
    monkeypatch.setattr(_memory, "free_bytes", lambda device: 5e9)
    monkeypatch.setattr(benchmarks, "Decoder", None)
    with pytest.raises(MemoryError, match=r"llama needs at least 7\.0 GB, and cpu has 5\.0 GB free"):
        benchmarks.llama(context(size="full", dtype=torch.int8), new_tokens=200)


def test_a_container_limit_bounds_the_free_memory(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("3000\n")
    (tmp_path / "memory.stat").write_text("anon 1000\nfile 1900\n")
    monkeypatch.setattr(_memory, "_CGROUP", tmp_path)
    assert _memory.free_bytes(torch.device("cpu")) == 2000


@pytest.mark.parametrize("value", [0, 1.5, "many", True])
def test_a_bad_length_is_named(context, value):
    with pytest.raises(ValueError, match="'new_tokens' must be a whole number"):
        benchmarks.llama(context(), new_tokens=value)


def test_the_a100_targets_name_the_cases_of_the_documented_command():
    (file,) = read_targets(Path(__file__).parents[2] / "matrices/targets/cuda-nvidia-a100-sxm4-40gb.yaml")
    planned = {
        Case.of(model, {"new_tokens": 200}, Settings(backend="inductor", dtype=dtype, size="full", cuda_graphs=True)).id
        for model, dtype in [("llama", "bfloat16"), ("llama", "int8"), ("mixtral", "int8")]
    }
    assert {Case(benchmark=target.benchmark, settings=target.case).id for target in file.document.targets} == planned
