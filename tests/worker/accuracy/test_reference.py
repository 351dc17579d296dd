import pytest
import torch

from bench_ci.worker.accuracy.rule import Allowance, judge

MLP = """
    @benchmark
    def case():
        return Workload(nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.LayerNorm(64)), args=(torch.randn(64, 64),))
"""
OUTPUT_FAULTS = {
    "scaled": "output is off from float64 by",
    "offset": "output is off from float64 by",
    "negated": "output is off",
    "zeros": "output is off",
    "one_element": "output ",
    "one_nan": "output has nan where",
    "one_infinity": "output has inf where",
    "dropped_tail": "output is off",
    "transposed": "output is off",
    "shifted_rows": "output is off",
    "extra_dimension": "output has the shape [1, 64, 64], and should have [64, 64]",
    "other_dtype": "output has the dtype torch.float64",
    "half_precision": "output is off",
    "replayed": "on other values",
    "wrong_after_first_call": "output is off",
    "overwrites_input": "args[0] after the call",
}


@pytest.mark.parametrize(("fault", "said"), OUTPUT_FAULTS.items())
def test_a_broken_backend_is_caught(accuracy, fault, said):
    found = accuracy(MLP, backend=f"broken_backends:{fault}")
    assert found.status == "wrong"
    assert said in found.reason


@pytest.mark.parametrize("fault", ["negated", "dropped_tail", "shifted_rows", "one_nan", "replayed"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "amp"])
def test_faults_are_caught_at_low_precision(accuracy, fault, dtype):
    assert accuracy(MLP, backend=f"broken_backends:{fault}", dtype=dtype).status == "wrong"


@pytest.mark.parametrize("fault", ["wrong_gradient", "lost_gradient"])
@pytest.mark.parametrize("mode", ["backward", "training"])
def test_gradients_are_checked(accuracy, fault, mode):
    found = accuracy(MLP, backend=f"broken_backends:{fault}", mode=mode)
    assert found.status == "wrong"
    assert found.reason.startswith("gradient of fn.")


@pytest.mark.parametrize("mode", ["inference", "backward", "training"])
@pytest.mark.parametrize("dtype", ["default", "bfloat16", "float16", "amp", "float64"])
def test_an_honest_backend_passes_against_float64(accuracy, mode, dtype):
    found = accuracy(MLP, backend="aot_eager", mode=mode, dtype=dtype)
    assert (found.status, found.reason) == ("pass", "")


def test_a_forgotten_write_to_an_input_is_caught(accuracy):
    source = """
        @benchmark
        def case():
            return Workload(lambda x: x.add_(1).sum(), args=(torch.randn(9),), setup=lambda: (torch.randn(9),))
    """
    assert accuracy(source, backend="broken_backends:honest").status == "pass"
    assert "args[0] after the call" in accuracy(source, backend="broken_backends:forgets_mutation").reason


def test_nested_outputs_name_the_first_that_is_off(accuracy):
    found = accuracy("""
        import dataclasses

        @dataclasses.dataclass
        class Pair:
            left: object
            right: object

        @benchmark
        def case():
            def make(error):
                return lambda x: {"n": 3, "pair": Pair(x, [x.sum().item(), x * error, x * error]), "name": "a"}
            return Workload(make(1.1), args=(torch.randn(99),), reference=make(1))
    """)
    assert found.reason.startswith("output['pair'].right[1] is off from float64 by")


def test_a_result_closer_to_float64_than_the_reference_passes(accuracy):
    found = accuracy("""
        @benchmark
        def case():
            def naive(x):
                return (x * x).mean(1) - x.mean(1) ** 2
            return Workload(lambda x: x.var(1, correction=0), args=(torch.randn(99, 999) + 100,), reference=naive)
    """)
    assert found.status == "pass"
    assert found.share < 0.1


def test_float64_reaches_closures_and_casts(accuracy):
    found = accuracy("""
        TABLE = {"scale": torch.rand(32)}

        @benchmark
        def case():
            weight = torch.randn(32, 32)
            return Workload(lambda x: (x.float() @ weight * TABLE["scale"]).to(torch.float32), (torch.rand(32),))
    """)
    assert (found.status, found.reason) == ("pass", "")
    assert found.share > 0


def test_a_tolerance_admits_an_approximation(accuracy):
    source = """
        @benchmark
        def case():
            gelu = nn.functional.gelu
            return Workload(lambda x: gelu(x, approximate="tanh"), args=(torch.randn(999),), reference=gelu)
    """
    assert accuracy(source).status == "wrong"
    assert accuracy(source, tolerance=1e-3).status == "pass"


DROPOUT = """
    @benchmark
    def case():
        layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.3, batch_first=True)
        return Workload(lambda x: nn.functional.dropout(layer(x), 0.5, training=True), args=(torch.randn(8, 8, 32),))
"""


@pytest.mark.parametrize("mode", ["inference", "training"])
def test_dropout_raises_no_false_alarm_and_hides_no_fault(accuracy, mode):
    found = accuracy(DROPOUT, backend="aot_eager", mode=mode)
    assert (found.status, found.reason) == ("pass", "checked with dropout off")
    assert accuracy(DROPOUT, backend="broken_backends:scaled", mode=mode).status == "wrong"


def test_two_eager_runs_that_disagree_are_not_a_pass(accuracy):
    found = accuracy("""
        import itertools

        @benchmark
        def case():
            count = itertools.count()
            return Workload(lambda x: x + next(count), args=(torch.randn(9),))
    """)
    assert found.status == "incomparable"
    assert "two eager runs disagree" in found.reason


def test_sampling_is_fully_checked_when_check_picks_the_logits(accuracy):
    found = accuracy("""
        @benchmark
        def case():
            sample = lambda x: (x.softmax(0).multinomial(1), x * 2)
            return Workload(sample, args=(torch.randn(99),), check=lambda out: out[1])
    """)
    assert (found.status, found.reason) == ("pass", "")


def test_the_weaker_check_is_named_and_still_sees_scale(accuracy):
    source = """
        @benchmark
        def case():
            def only_float32(x):
                assert x.element_size() == 4
                return x.sin()
            return Workload(lambda x: x.sin() * {}, args=(torch.randn(99),), reference=only_float32)
    """
    assert "weaker check" in accuracy(source.format(1)).reason
    assert accuracy(source.format(1.01)).status == "wrong"


def test_state_is_put_back_between_calls(accuracy):
    found = accuracy("""
        @benchmark
        def case():
            model, total = nn.BatchNorm1d(8), torch.zeros(8)
            return Workload(lambda x: total.add_(model(x).square().sum(0)) + model.running_mean, (torch.randn(9, 8),))
    """)
    assert (found.status, found.reason) == ("pass", "")


def test_nothing_to_compare_is_unchecked(accuracy):
    assert accuracy("@benchmark\ndef case(): return Workload(lambda: None)").status == "unchecked"


def status(result, reference, truth):
    return judge({"output": result}, {"output": reference}, {"output": truth}, Allowance()).status


VALUES = torch.randn(1000, generator=torch.Generator().manual_seed(0))


def with_first(value, values=VALUES):
    return torch.cat([torch.tensor([value], dtype=values.dtype), values[1:]])


def test_a_nan_in_float64_does_not_pass_everything():
    assert status(VALUES * 2, VALUES, with_first(torch.nan).double()) == "wrong"
    assert status(VALUES, VALUES, with_first(torch.nan).double()) == "pass"


def test_an_infinite_error_of_the_reference_does_not_pass_everything():
    assert status(VALUES * 2, with_first(torch.inf), VALUES.double()) == "wrong"
    assert status(with_first(torch.inf), with_first(torch.inf), VALUES.double()) == "wrong"


def test_an_output_of_only_nan_is_not_a_pass():
    assert status(VALUES * torch.nan, VALUES * torch.nan, VALUES.double() * torch.nan) == "wrong"


def test_a_reference_far_from_float64_is_no_yardstick():
    assert status(VALUES.flip(0), VALUES.roll(1), VALUES.double()) == "incomparable"


def test_integers_have_no_relative_tolerance():
    large = torch.full((9,), 10**9)
    assert status(large + 1, large, large) == "wrong"
    assert status(large, large, large) == "pass"


@pytest.mark.parametrize("scale", [1e-20, 1e-6, 1, 1e6, 1e20])
def test_the_floor_scales_with_the_output(scale):
    values = VALUES * scale
    assert status(values * 1.001, values, values.double()) == "wrong"
    assert status(values * (1 + 1e-6), values, values.double()) == "pass"


@pytest.mark.parametrize("mask", [-1e4, -1e9, torch.finfo(torch.float32).min, -torch.inf])
def test_a_mask_does_not_hide_errors_beside_it(mask):
    def masked(values):
        return values.masked_fill(torch.arange(1000) % 10 > 0, mask)

    truth = VALUES.double() * (1 + 1e-8)
    assert status(masked(VALUES * 1.001), masked(VALUES), masked(truth)) == "wrong"
    assert status(masked(VALUES), masked(VALUES), masked(truth)) == "pass"


@pytest.mark.parametrize(
    ("ours", "theirs", "status"),
    [("1", "ones(9)", "pass"), ("1000", "ones(9)", "wrong"), ("1", "ones(1)", "incomparable")],
)
def test_gradients_are_found_under_another_name(accuracy, ours, theirs, status):
    source = f"""
        @benchmark
        def case():
            gamma, weight = nn.Parameter(torch.ones(9)), nn.Parameter(torch.{theirs})
            gamma.register_hook(lambda gradient: gradient * {ours})
            return Workload(lambda x: x * gamma, (torch.randn(9),), reference=lambda x: x * weight)
    """
    assert accuracy(source, mode="backward").status == status
