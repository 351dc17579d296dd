"""Hand-written kernels may round, return and use memory in their own way, and no more than that."""

import pytest
import torch

from bench_ci.protocol import Mismatch, RecordOutputs
from bench_ci.worker.accuracy import against_base
from bench_ci.worker.accuracy.rule import Allowance, judge, mismatch

NORM = """
    from fused_kernels import EPS, RmsNorm, add_in_pieces

    @benchmark
    def case():
        x, weight = (torch.randn(2048, 128) * 0.02).bfloat16(), nn.Parameter((torch.rand(128) + 0.5).bfloat16())
        norm = lambda x, weight: nn.functional.rms_norm(x, [128], weight, EPS)
        return Workload(lambda x, w: {}, (x, weight), reference=lambda x, w: {})
"""
LOSS = """
    from fused_kernels import LinearCrossEntropy

    @benchmark
    def case():
        x, weight = torch.randn(256, 32).bfloat16(), nn.Linear(32, 1024).bfloat16().weight
        plain = lambda x, w, labels: nn.functional.cross_entropy(x @ w.T, labels)
        return Workload(lambda *args: {}, (x, weight, torch.randint(1024, (256,))), reference=plain)
"""


def norm(options=""):
    return NORM.format(f"RmsNorm.apply(x, w, {options})", "norm(x, w)")


@pytest.fixture
def compared(session, tmp_path):
    def record(source, name, settings, **asked):
        session(source, **settings).record_outputs(RecordOutputs(tmp_path / name, **asked))
        return tmp_path / name

    def compare(base, head, **settings):
        first = [record(base, "base", settings), record(head, "head", settings)]
        found = against_base.compare(first, 0.0)
        if isinstance(found, Mismatch):
            later = [record(base, "truth", settings, float64=True), record(base, "again", settings)]
            found = against_base.compare([*first, *first, *later], 0.0)
        return found

    return compare


@pytest.mark.parametrize("mode", ["backward", "training"])
def test_a_kernel_may_overwrite_the_gradient_that_it_is_given(session, tmp_path, mode):
    outputs = session(norm(), mode=mode).check_outputs(tmp_path)
    assert (outputs.accuracy.status, outputs.findings) == ("pass", {})
    timed = session(norm(), mode=mode)
    timed.first_call(tmp_path)
    assert timed.finish(after=3).findings == {}


def test_outputs_of_one_shape_do_not_share_the_gradient_that_is_overwritten(accuracy):
    source = NORM.format("[RmsNorm.apply(x, w), RmsNorm.apply(x + 1, w)]", "[norm(x, w), norm(x + 1, w)]")
    assert accuracy(source, mode="backward").status == "pass"


@pytest.mark.parametrize(
    "reduce", ["add_in_pieces(t, 64)", "torch.stack([piece.sum(0) for piece in t.chunk(132)]).sum(0)"]
)
def test_a_gradient_may_be_added_up_in_pieces(accuracy, reduce):
    assert accuracy(norm(f"lambda t: {reduce}"), mode="backward").status == "pass"


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param("lambda t: (t.float().sum(0) * 1.01).bfloat16()", id="1% too large"),
        pytest.param("lambda t: (t.float().sum(0) * 0.99).bfloat16()", id="1% too small"),
        pytest.param("lambda t: t[:-1].sum(0)", id="last row dropped"),
        pytest.param("lambda t: t.sum(0) + t[0]", id="first row twice"),
        pytest.param("lambda t: t[16:].sum(0)", id="block dropped"),
        pytest.param("lambda t: t.as_strided(t.shape, (127, 1)).sum(0)", id="wrong stride"),
        pytest.param("lambda t: t.sum(0) + 0.15 * t.sum(0).std() * (torch.arange(128) == 7)", id="one element"),
        pytest.param("lambda t: add_in_pieces(t, len(t))", id="row by row in bfloat16"),
        pytest.param("lambda t: t.sum(0), 0.0", id="no eps"),
    ],
)
def test_faults_just_beyond_rounding_are_caught(accuracy, fault):
    found = accuracy(norm(fault), mode="backward")
    assert found.status == "wrong"
    assert found.reason.startswith("gradient of args[1] ")


@pytest.mark.parametrize(("skipped", "status"), [(0, "pass"), (1, "wrong")])
def test_a_chunked_loss_in_float32_is_judged_by_its_values(accuracy, compared, skipped, status):
    fused = LOSS.format(f"LinearCrossEntropy.apply(*args, 32, {skipped})")
    assert accuracy(fused, mode="backward").status == status
    assert compared(LOSS.format("plain(*args)"), fused, mode="backward").status == status


def test_only_a_gradient_that_other_code_gave_has_room_for_pieces():
    truth, noise = torch.randn(2, 4096, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def leaves(name):
        return [{name: values} for values in ((truth + 0.009 * noise).bfloat16(), truth.bfloat16(), truth)]

    assert judge(*leaves("gradient of w"), Allowance()).status == "pass"
    assert judge(*leaves("output"), Allowance()).status == "wrong"
    assert mismatch(*leaves("gradient of w")[:2], Allowance(), closely=True)


@pytest.mark.parametrize(
    ("ours", "theirs", "said"),
    [
        ("x.sin()", "x.bfloat16().sin()", ""),
        ("x.double().sin()", "x.sin()", ""),
        ("x.cdouble().sin()", "x.cfloat().sin()", ""),
        ("x.sin() * 1.05", "x.bfloat16().sin()", "output is off"),
        ("x.half().sin().double()", "x.sin()", "output is off"),
        ("x.bfloat16().sin()", "x.sin()", "has the dtype torch.bfloat16"),
        ("x.half().sin()", "x.bfloat16().sin()", "has the dtype torch.float16"),
        ("x.bfloat16().sin()", "x.half().sin()", "has the dtype torch.bfloat16"),
        ("x.cdouble()", "x + 0", "has the dtype torch.complex128"),
        ("x.int().double()", "x.int()", "has the dtype torch.float64"),
    ],
)
def test_a_floating_type_may_only_be_wider(accuracy, compared, ours, theirs, said):
    source = "@benchmark\ndef case(): return Workload(lambda x: {}, (torch.randn(999),), reference=lambda x: {})"
    head, base = source.format(ours, theirs), source.format(theirs, theirs)
    for found in (accuracy(head), compared(base, head)):
        assert found.status == ("wrong" if said else "pass")
        assert said in found.reason
