"""What one side's own calls must have in common, and how large values are compared."""

import pytest
import torch

from bench_ci.worker import leaves, state
from bench_ci.worker.accuracy.rule import Allowance, mismatch
from bench_ci.worker.accuracy.timed import other_values
from bench_ci.worker.errors import CaseError


def case(workload, before=""):
    return (
        f"import itertools, numpy\n{before}\n@benchmark\ndef case():\n x = torch.randn(9)\n return Workload({workload})"
    )


@pytest.mark.parametrize(
    ("workload", "before", "kinds"),
    [
        ("lambda x: x * bool(next(n)), (x,)", "n = itertools.count()", {"first"}),
        ("lambda x: x * next(n), (x,)", "n = itertools.count()", {"varies"}),
        ("lambda: torch.rand(9, generator=g)", "g = torch.Generator()", set()),
        ("lambda: g.random(9)", "g = numpy.random.default_rng(0)", set()),
        ("lambda x: log.append(x + 1) or -x, (x,)", "log = []", set()),
        ("torch.Tensor.sin_, (x,)", "", set()),
    ],
)
def test_calls_must_repeat_each_other(session, tmp_path, workload, before, kinds):
    assert session(case(workload, before)).check_outputs(tmp_path).findings.keys() == kinds


def test_a_buffer_that_the_reference_does_not_accumulate_in_is_wrong(accuracy):
    source = case("lambda x: out.add_(x), (x,), reference=torch.clone", "out = nn.Parameter(torch.zeros(9))")
    assert "second call differs from its first" in accuracy(source).reason


def test_an_output_of_only_nan_is_wrong(accuracy):
    assert accuracy(case("lambda x: x * torch.nan, (x,)")).status == "wrong"
    assert accuracy(case("lambda x: (x, torch.nan), (x,)")).status == "pass"


def test_an_optimiser_and_its_schedule_are_put_back_before_a_late_call(session, tmp_path):
    source = """
        @benchmark
        def case():
            table = nn.Embedding(9, 4, sparse=True)
            optimizer = torch.optim.SparseAdam(table.parameters(), lr=0.1)
            schedule = torch.optim.lr_scheduler.StepLR(optimizer, 5)
            @torch.enable_grad()
            def step(rows):
                optimizer.zero_grad()
                table(rows).square().sum().backward()
                optimizer.step()
                schedule.step()
            return Workload(step, (torch.tensor([4, 2]),))
    """
    assert session(source).check_outputs(tmp_path).findings == {}
    built = session(source)
    built.first_call(tmp_path)
    assert built.finish(after=30).findings == {}


def timed(built, calls=50):
    built.first_call()
    built.warm_up(at_least=0, reference=False)
    built.batch(calls, reference=False)
    return built.finish()


GROWING = "def step(x, cache): cache['keys'] = torch.cat([cache['keys'], x]){}"


def test_an_argument_that_grows_has_no_steady_time(session):
    with pytest.raises(CaseError, match=r"args\[1\]\['keys'\] grows with each call.*give it a setup"):
        timed(session(case("step, (x, {'keys': x})", GROWING.format(""))))


@pytest.mark.parametrize(
    ("workload", "window"),
    [("step, (x, {'keys': x})", "[-90:]"), ("step, setup=lambda: (x, {'keys': x})", "")],
)
def test_a_window_that_fills_up_and_a_cache_that_is_reset_have_one(session, workload, window):
    assert timed(session(case(workload, GROWING.format(window)))).calls >= 50


def test_a_write_to_an_argument_that_is_too_large_to_copy_is_checked(accuracy, monkeypatch):
    monkeypatch.setattr(state, "COPY_BUDGET", 8)
    source = case("lambda x: x[3:4].add_({}).numel(), (x,), reference=lambda x: x[3:4].add_(1).numel()")
    assert accuracy(source.format(1)).status == "pass"
    assert accuracy(source.format(2)).reason.startswith("args[0] after the call")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_sketch_sees_any_element(dtype, transposed, monkeypatch):
    monkeypatch.setattr(leaves, "_PIECE", 1000)
    values = (torch.randn(301, 199, generator=torch.Generator().manual_seed(0)) * 9).to(dtype)
    values = values.t() if transposed else values

    def differs(other):
        return mismatch(*(leaves.record(one, most=2**14) for one in (other, values)), Allowance())

    assert not differs(values.contiguous())
    for place in [(0, 0), (77, 123), (-1, -1)]:
        changed = values.clone()
        changed[place] += 200
        assert differs(changed)


def test_a_mask_does_not_blind_a_sketch():
    values = torch.randn(300, 300, generator=torch.Generator().manual_seed(0))
    one, other = (leaves.record(some.masked_fill(values > 1, -torch.inf), most=2**14) for some in (values, values * 2))
    assert mismatch(one, other, Allowance())


def test_other_values_keep_what_code_relies_on():
    matrix, offsets, tokens = torch.eye(4) + 1, torch.tensor([0, 2, 9]), torch.tensor([[5, 1, 3]])
    assert not torch.equal(changed := other_values(matrix), matrix)
    assert torch.linalg.cholesky_ex(changed).info == 0
    assert torch.equal(other_values(offsets), offsets)
    assert other_values(tokens).tolist() == [[3, 5, 1]]
    assert other_values(torch.zeros(3)).all()
