import pytest
import torch
from helpers import write_benchmarks

from bench_ci.worker.devices.base import Device
from bench_ci.worker.errors import CaseError, Skip


def timed(built):
    built.first_call()
    built.warm_up(at_least=0, reference=True)
    return built.batch(3, reference=False)


def test_only_floating_tensors_are_cast_and_only_when_asked(session):
    source = """
        @benchmark
        def case():
            model = nn.Linear(2, 2)
            def fn(nested, index):
                return model(nested["x"][0].to(model.weight.dtype))
            return Workload(fn, args=({"x": [torch.ones(2, dtype=torch.float64)]},), kwargs={"index": torch.arange(2)})
    """
    assert session(source).built.workload.args[0]["x"][0].dtype == torch.float64
    dtypes = {name: tensor.dtype for name, tensor in session(source, dtype="bfloat16").built.tensors().items()}
    assert dtypes == {
        "args[0]['x'][0]": torch.bfloat16,
        "kwargs['index']": torch.int64,
        "model.weight": torch.bfloat16,
        "model.bias": torch.bfloat16,
    }


def test_place_false_is_left_alone(session):
    source = "@benchmark\ndef case(): return Workload(torch.neg, args=(torch.ones(2),), place=False)"
    assert session(source, dtype="float16").built.workload.args[0].dtype == torch.float32


def test_a_cast_leaves_tied_tensors_tied(session):
    source = """
        @benchmark
        def case():
            first, second = nn.BatchNorm1d(4), nn.BatchNorm1d(4)
            second.weight, second.running_mean = first.weight, first.running_mean
            return Workload(nn.Sequential(first, second), (torch.randn(2, 4),))
    """
    first, second = session(source, dtype="bfloat16").built.workload.fn
    assert second.weight is first.weight
    assert second.running_mean is first.running_mean
    assert first.running_mean.dtype == torch.bfloat16


def test_channels_last(session):
    source = "@benchmark\ndef case(): return Workload(nn.Conv2d(3, 4, 3), args=(torch.ones(2, 3, 8, 8),))"
    held = session(source, channels_last=True).built.tensors()
    assert all(held[name].is_contiguous(memory_format=torch.channels_last) for name in ("args[0]", "fn.weight"))


def test_setup_resets_the_argument_that_was_cast(session):
    source = """
        @benchmark
        def case():
            x = torch.zeros(4)
            return Workload(lambda x: x.add_(1), args=(x,), setup=x.zero_)
    """
    built = session(source, dtype="bfloat16")
    timed(built)
    assert built.built.workload.args[0].tolist() == [1, 1, 1, 1]


def test_a_setup_that_returns_a_bare_new_tensor_is_refused(session):
    source = "@benchmark\ndef case(): return Workload(torch.neg, args=(torch.ones(2),), setup=lambda: torch.ones(2))"
    with pytest.raises(CaseError, match="tuple of arguments"):
        session(source).first_call()


def test_changing_an_input_without_setup_is_warned_of(session, tmp_path):
    source = "@benchmark\ndef case(): return Workload(torch.relu_, args=(torch.randn(9),), setup={})"
    assert "changes its input args[0]" in session(source.format(None)).check_outputs(tmp_path).notes[0]
    assert session(source.format("lambda: (torch.randn(9),)")).check_outputs(tmp_path).notes == []


def test_work_on_another_device_is_an_error(session):
    source = "@benchmark\ndef case(): return Workload(torch.neg, args=(torch.ones(9, device='meta'),), place=False)"
    with pytest.raises(CaseError, match="wrong device"):
        session(source).inspect(first=True)


def test_ctx_gives_the_settings_and_can_skip(session):
    source = """
        @benchmark(dtypes=["int8"])
        def case(ctx):
            ctx.skip(f"{ctx.device} {ctx.dtype} {ctx.mode} {ctx.size} {ctx.batch_size} {ctx.compile(len) is len}")
    """
    with pytest.raises(Skip, match=r"cpu torch\.int8 training full 7 True"):
        session(source, dtype="int8", mode="training", size="full", batch_size=7)


def test_ctx_compile_replaces_the_harness_s_own(session, tmp_path):
    source = """
        @benchmark
        def case(ctx):
            inner = ctx.compile(lambda x: x + 1, fullgraph=True)
            def outer(x):
                assert not torch.compiler.is_compiling()
                return inner(x)
            return Workload(outer, args=(torch.ones(3),))
    """
    assert session(source, backend="aot_eager").check_outputs(tmp_path).accuracy.status == "pass"


def test_a_backend_that_compiled_nothing_is_an_error(session):
    with pytest.raises(CaseError, match="compiled nothing"):
        session("@benchmark\ndef case(): return Workload(lambda: 1 + 1)", backend="aot_eager").first_call()


def test_a_recompile_during_timing_is_an_error(session):
    source = """
        LENGTH = [3]
        @benchmark
        def case():
            return Workload(lambda x: x + 1, args=(torch.ones(3),), setup=lambda: (torch.ones(LENGTH[0]),))
    """
    built = session(source, backend="aot_eager")
    assert timed(built) > 0
    built.built.workload.setup.__globals__["LENGTH"][0] = 4
    with pytest.raises(CaseError, match="recompiled during timing"):
        built.batch(1, reference=False)


def test_graph_breaks_are_counted(session):
    source = """
        @benchmark
        def case():
            def fn(x):
                x = x + 1
                torch._dynamo.graph_break()
                return x * 2
            return Workload(fn, args=(torch.ones(3),))
    """
    assert session(source, backend="aot_eager").inspect(first=True).readings["graph_breaks"] == 1


SHAPES = """
    SEEN = set()
    @benchmark
    def case():
        def fn(x):
            SEEN.add(len(x))
            return x + 1
        return Workload(fn, args=(torch.ones(2),), inputs=[(torch.ones(4),), (torch.ones(9),)], flops=lambda x: len(x))
"""


@pytest.mark.parametrize(("shapes", "lengths", "flops"), [("static", {2}, 2), ("dynamic", {2, 4, 9}, 5)])
def test_dynamic_shapes_really_run_several(session, shapes, lengths, flops):
    built = session(SHAPES, shapes=shapes)
    assert built.inspect(first=False).work == {"flops": flops}
    seen = built.built.workload.fn.__globals__["SEEN"]
    seen.clear()
    built.timer(1)
    assert seen == lengths


LOGGED = """
    LOG = []
    @benchmark
    def case():
        model = nn.Linear(2, 2)
        model.register_forward_hook(lambda *_: LOG.append("forward"))
        model.weight.register_hook(lambda _: LOG.append("backward"))
        return Workload(model, args=(torch.ones(2),), setup=lambda: LOG.append("setup"))
"""


@pytest.mark.parametrize(
    ("mode", "order", "trains"),
    [
        ("inference", "setup start forward stop", False),
        ("backward", "setup forward start backward stop", False),
        ("training", "setup start forward backward stop", True),
    ],
)
def test_each_mode_times_its_own_part(session, mode, order, trains):
    class Logging(Device):
        def time(self, call, calls):
            log.append("start")
            call()
            log.append("stop")
            return 1.0

    built = session(LOGGED, device=Logging(), mode=mode)
    log, weight = built.built.workload.setup.__globals__["LOG"], built.built.workload.fn.weight
    before = weight.clone()
    built.timer(1)
    assert log == order.split()
    assert torch.equal(weight, before) != trains


@pytest.mark.parametrize("temporary", ["torch.ones(25_000_000).sum()", "torch.tensor(len(b'x' * int(x[0] * 1e8)))"])
def test_peak_memory_sees_what_is_freed_again(session, temporary):
    source = "@benchmark\ndef case(): return Workload(lambda x: {}, args=(torch.ones(9),))"
    idle, busy = (
        session(source.format(body)).inspect(first=False).readings["peak_memory"] for body in ("x", temporary)
    )
    assert busy - idle == pytest.approx(1e8, rel=0.1)


@pytest.mark.parametrize(
    ("workload", "settings", "said"),
    [
        ("lambda: (a @ a for _ in range(9))", {}, "returns a generator"),
        ("lambda: a @ a", {"dtype": "bfloat16"}, "no work is in bfloat16: a is torch.float32"),
        ("torch.sin, (a,), inputs=[(a[1:],)], setup=lambda: (a,)", {"shapes": "dynamic"}, "would never run"),
    ],
)
def test_nothing_is_timed_under_another_case_s_name(session, workload, settings, said):
    source = f"@benchmark\ndef case():\n a = torch.ones(9, 9)\n return Workload({workload})"
    with pytest.raises((CaseError, Skip), match=said):
        session(source, **settings).first_call()


def test_a_benchmark_may_come_from_another_file_s_helper(session, tmp_path):
    helper = "def register(name, fn): benchmark(name=name)(lambda: Workload(fn, (torch.ones(3),)))"
    write_benchmarks(tmp_path / "registering_helper.py", helper)
    assert session("import registering_helper\nregistering_helper.register('case', torch.sin)").first_call() > 0


def test_what_the_measured_code_sets_is_not_overridden(session):
    class Switch(Device):
        def allow_tf32(self, allowed):
            torch.backends.cuda.matmul.allow_tf32 = allowed

    source = "torch.backends.cuda.matmul.allow_tf32 = True\n@benchmark\ndef case(): return Workload(int)"
    try:
        session(source, device=Switch())
        assert torch.backends.cuda.matmul.allow_tf32
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
