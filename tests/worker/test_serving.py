"""Async workloads, each call's time, and the user's own metrics, in this process."""

import pytest

from bench_ci import Metric, benchmark
from bench_ci.execute.fork_server import Failure
from bench_ci.measure.own_metrics import OwnMetrics
from bench_ci.protocol import OwnMetric
from bench_ci.worker.errors import CaseError

SERVER = """
    import asyncio

    @benchmark
    async def case():
        model, requests, loops = nn.Linear(4, 4), asyncio.Queue(), {asyncio.get_running_loop()}

        async def serve():
            while True:
                x, reply = await requests.get()
                reply.set_result(model(x))

        async def ask(x):
            loops.add(asyncio.get_running_loop())
            assert len(loops) == 1 and not server.done()
            await requests.put((x, reply := asyncio.Future()))
            return await reply

        async def fresh():
            return (torch.ones(4),)

        server = asyncio.create_task(serve())
        return Workload(lambda x: ask(x), (torch.ones(4),), setup=fresh, reference=model)
"""


@pytest.fixture
def loop():
    from bench_ci.worker import awaiting

    yield
    for task in awaiting.asyncio.all_tasks(awaiting.loop()):
        task.cancel()
    awaiting.awaited(awaiting.asyncio.sleep(0))
    awaiting.loop().close()
    awaiting.asyncio.set_event_loop(None)
    awaiting.loop.cache_clear()


def test_a_server_that_the_benchmark_starts_answers_every_call_on_one_loop(session, loop, tmp_path):
    assert session(SERVER).check_outputs(tmp_path).accuracy.status == "pass"
    timed = session(SERVER)
    timed.first_call(tmp_path)
    timed.warm_up(0, reference=True)
    assert timed.batch(5) > 0 and timed.finish().findings == {}


@pytest.mark.parametrize(("mode", "dtype"), [("inference", "amp"), ("training", "default")])
def test_an_async_call_runs_in_its_mode_and_its_wait_is_timed(session, loop, mode, dtype):
    source = f"""
        import asyncio

        @benchmark
        def case():
            model = nn.Linear(4, 4)
            async def call(x):
                await asyncio.sleep(0.01)
                y = model(x)
                assert (y.requires_grad, y.dtype == torch.bfloat16) == {mode == "training", dtype == "amp"}
                return y
            return Workload(call, (torch.ones(4),))
    """
    timed = session(source, mode=mode, dtype=dtype)
    timed.first_call()
    assert timed.timer(2) >= 0.009


def test_a_wrong_async_call_is_wrong(accuracy, loop):
    source = "async def f(x): return x + 1\n@benchmark\ndef case(): return Workload(f, (torch.ones(3),), reference=abs)"
    assert accuracy(source).status == "wrong"


def test_an_async_function_is_not_given_to_the_compiler(session):
    with pytest.raises(CaseError, match=r"to ctx\.compile"):
        session("async def f(): ...\n@benchmark\ndef case(): return Workload(f)", backend="aot_eager")


def test_each_call_has_its_own_time(session):
    source = """
        import itertools
        n = itertools.count()
        @benchmark
        def case(): return Workload(lambda: time.sleep(0.02 * (next(n) % 4 == 0)))
    """
    timed = session(source)
    timed.first_call()
    seconds = timed.timer.each(8, None)
    assert len(seconds) == 8 and min(seconds[3::4]) >= 0.02


def reporting(metrics):
    return f"""
        import numpy
        from bench_ci import Metric
        @benchmark
        def case(): return Workload(torch.neg, (torch.ones(2),), metrics=lambda out: {metrics})
    """


@pytest.mark.parametrize(
    ("value", "number"),
    [
        ("out.sum()", -2),
        ("out[:1].bfloat16().view(1, 1)", -1),
        ("out.clone().requires_grad_()[0]", -1),
        ("(out > 0).any()", 0),
        ("numpy.ones(1)", 1),
        ("numpy.float32(0.5)", 0.5),
        ("True", 1),
    ],
)
def test_a_value_may_be_any_single_number(session, value, number):
    found = session(reporting(f"{{'m': Metric({value}, 'x', 'lower')}}")).inspect(first=True).metrics
    assert found == {"m": OwnMetric(number, "x", "lower")} and type(found["m"].value) is float


@pytest.mark.parametrize(
    ("metrics", "said"),
    [
        ("{'m': Metric(out.sqrt()[0])}", "'m' is NaN"),
        ("{'m': Metric(float('-inf'))}", "'m' is -inf"),
        ("{'m': Metric(out)}", "'m' has 2 elements"),
        ("{'m': Metric(out[:0])}", "'m' has 0 elements"),
        ("{'m': Metric('3')}", "'m' must be a number, not str"),
        ("{'m': Metric(None)}", "'m' must be a number, not NoneType"),
        ("{'m': Metric(out[0] * 1j)}", "'m' must be a number, not complex"),
        ("{'m': 3}", "'m' must be a Metric"),
        ("{3: Metric(3)}", "name must be a string"),
        ("[]", "must return a dictionary"),
        ("out.accepted", r"metrics function failed: AttributeError.*accepted.*\.py:\d"),
        ("{'m': Metric(1, better='more')}", "'lower' or 'higher'"),
    ],
)
def test_a_bad_reading_names_its_cause(session, metrics, said):
    with pytest.raises(CaseError, match=said):
        session(reporting(metrics)).inspect(first=True)


@pytest.mark.parametrize("checked", [False, True])
def test_a_loss_does_not_depend_on_how_many_steps_were_timed(session, tmp_path, checked):
    source = """
        from bench_ci import Metric
        @benchmark
        def case():
            def metrics(out):
                return {"loss": Metric(out.square().sum(), better="lower"), "drawn": Metric(torch.rand(()), "s")}
            return Workload(nn.Linear(4, 4), (torch.ones(4),), loss=lambda y: y.square().sum(), metrics=metrics)
    """
    session(source, mode="training").check_outputs(tmp_path)
    timed = session(source, mode="training")
    timed.first_call(tmp_path if checked else None)
    early = timed.read_metrics(1)
    timed.timer(50)
    late, other_seed = timed.read_metrics(1), timed.read_metrics(2)
    assert early == late and other_seed["loss"] == early["loss"] and other_seed["drawn"] != early["drawn"]


@pytest.mark.parametrize(
    ("name", "unit", "better", "said"),
    [
        ("accuracy", "", "higher", "uses the name 'accuracy' itself"),
        ("Peak-Memory", "B", "lower", "uses the name"),
        ("latency_p99.9", "s", "lower", "uses the name"),
        ("status", "", "lower", "uses the name"),
        ("=1+1", "", "lower", "cannot name a metric"),
        ("m", "=A1", "lower", "cannot be the unit"),
        ("m", "Mb", "lower", "bits or bytes"),
        ("m", "tokens", None, "needs better="),
    ],
)
def test_what_could_be_mistaken_is_refused(name, unit, better, said):
    with pytest.raises(Failure, match=said):
        OwnMetrics({name: OwnMetric(1, unit, better)})


def test_every_call_must_report_the_same_metrics():
    own = OwnMetrics({"wait": OwnMetric(5, "ms", None)})
    assert own.checked({"wait": OwnMetric(5, "ms", None)}) == {"wait": 0.005}
    for reading in ({}, {"wait": OwnMetric(5, "ms", "higher")}):
        with pytest.raises(Failure, match="'wait'"):
            own.checked(reading)


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.1},
        {"threshold": "-5%"},
        {"threshold": {"latency": 10}},
        {"percentiles": [0.99]},
        {"percentiles": ["99"]},
        {"percentiles": [100]},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=r"like '10%'|like \[99\]"):
        benchmark(**options)(lambda: None)


def test_a_unit_is_text():
    with pytest.raises(TypeError, match="unit must be a string"):
        Metric(1, 2)
