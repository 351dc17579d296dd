"""Head's outputs against base's, in real processes."""

import pytest
from comparisons import USUAL, outputs_compared

pytestmark = pytest.mark.slow
PLAIN = "def f(x): return x @ x"
MODEL = "return Workload(lib.Net(), (torch.randn(8, 16),))"
TRAINED = """
    net, x = lib.Net(), torch.randn(8, 16)
    return Workload(torch.enable_grad()(lambda: net(x).square().sum().backward()))
"""
UNSEEDED = "torch.rand(99, generator=torch.Generator().manual_seed(time.time_ns()))"


def net(before="pass", weight="w = nn.Parameter(torch.randn(16, 24))", forward="x @ self.w"):
    init = f"def __init__(self):\n  super().__init__()\n  {before}\n  self.{weight}"
    return f"class Net(nn.Module):\n {init}\n def forward(self, x): return {forward}"


def pair(source, base="1", head="2"):
    return source.replace("FACTOR", base), source.replace("FACTOR", head)


def squared(slope):
    return f"""
        class Square(torch.autograd.Function):
            def forward(ctx, x): ctx.x = x; return x * x
            def backward(ctx, gradient): return gradient * {slope} * ctx.x
        def f(x): return Square.apply(x)
    """


EXTRA = "self.extra = nn.Parameter(torch.randn(3))"
TRANSPOSED = {"weight": "w = nn.Parameter(torch.randn(24, 16))", "forward": "x @ self.w.t()"}
TABLE = "torch.rand({}); self.register_buffer('table', torch.arange(24.0) * {})"
NOISE = "torch.rand({}); self.register_buffer('table', torch.randn(24))"
WITH_TABLE = {"forward": "x @ self.w + self.table"}
BOX = "class Box:\n __slots__ = ['{0}']\n def __init__(self, y): self.{0} = y\ndef f(x): return Box({1})"
BACKWARD = """
    x = torch.randn(16, requires_grad=True)
    y = lib.f(x)
    return Workload(functools.partial(y.backward, torch.ones(16), retain_graph=True))
"""
DROPOUT = "def f(x): return nn.functional.dropout(x @ x, 0.5, training={})"
PACKED = "return Workload(torch.sin, (lib.pack(torch.randn(9)),))"
SPARSE = "def f(x): return torch.sparse_coo_tensor([[5], [7]], [FACTOR.0], (10**6, 10**6))"
OWN_FUNCTION = "x = torch.randn(9)\ndef call():\n    y = lib.f(x)\nreturn Workload(call)"

# Each has the library on base and on head, the benchmark, the verdict, and words of the reason.
STARTS = {
    "one_more_parameter": (net(), net(EXTRA), MODEL, "pass", "on base's inputs and weights"),
    "another_architecture": (net(), net(EXTRA, forward="x @ self.w / 2"), MODEL, "incomparable", "different weights"),
    "one_more_number": (net(), net("torch.rand(1)"), MODEL, "pass", "on base's inputs and weights"),
    "one_more_and_halved": (net(), net("torch.rand(1)", forward="x @ self.w / 2"), MODEL, "wrong", "output is off"),
    "one_more_and_nan": (net(), net(EXTRA, forward="x @ self.w * torch.nan"), MODEL, "wrong", "all NaN"),
    "transposed": (net(), net(**TRANSPOSED), MODEL, "pass", ""),
    "transposed_gradient": (net(), net(**TRANSPOSED), TRAINED, "pass", ""),
    "renamed": (
        net(),
        net("torch.rand(1)", "v = nn.Parameter(torch.randn(16, 24))", "x @ self.v"),
        TRAINED,
        "pass",
        "",
    ),
    "drawn_buffer": (*(net(NOISE.format(n), **WITH_TABLE) for n in (1, 2)), MODEL, "pass", ""),
    "computed_buffer": (*(net(TABLE.format(n, n), **WITH_TABLE) for n in (1, 2)), MODEL, "wrong", "output is off"),
    "unseeded_input": (PLAIN, PLAIN, f"return Workload(lib.f, ({UNSEEDED},))", "pass", "on base's inputs"),
    "fresh_input": (
        *pair("def f(x): return x @ x\ndef data(): return torch.randn(9)\ndef more(): torch.rand(FACTOR)"),
        "return Workload(lib.f, (lib.data(),), setup=lambda: (lib.more() or lib.data(),)) if not lib.more() else None",
        "pass",
        "on base's inputs",
    ),
    "other_first_weights": (net(), net(weight="w = nn.Parameter(torch.randn(16, 24) / 4)"), MODEL, "pass", ""),
    "packed_wrongly": (*pair("def pack(w): return w * FACTOR"), PACKED, "incomparable", "given base's args[0]"),
    "loaded_wrongly": (
        *pair(net(weight="w = nn.Parameter(torch.ones(16, 24) * FACTOR)")),
        MODEL,
        "incomparable",
        "fn.w",
    ),
    "other_size": (*pair("SIZE = FACTOR"), "return Workload(abs, (torch.ones(lib.SIZE),))", "incomparable", "inputs"),
    "other_number": (*pair("N = FACTOR"), "return Workload(abs, (lib.N,))", "incomparable", "different inputs"),
}
RANDOMNESS = {
    "nondeterministic": (PLAIN, "def f(x): return x @ x + time.time_ns() % 9973", USUAL, "wrong", ""),
    "newly_random": (PLAIN, "def f(x): return x @ x + torch.rand(())", USUAL, "wrong", "output is off"),
    "same_dropout": (*[DROPOUT.format(True)] * 2, USUAL, "pass", ""),
    "new_dropout": (DROPOUT.format(False), DROPOUT.format(True), USUAL, "wrong", "dropout is active on head alone"),
    "other_numbers": (*pair("def f(x): return torch.rand(FACTOR, 9)[-1]"), USUAL, "incomparable", "random numbers"),
    "other_rate": (*pair("def f(x): return torch.dropout(x, 0.FACTOR, True)"), USUAL, "incomparable", "rates of"),
    "uninitialised": (*["def f(x): return torch.empty(999)"] * 2, USUAL, "pass", ""),
    "no_longer_zeroed": (
        "f = torch.zeros_like",
        "def f(x): return torch.empty(999)[:256].view(16, 16)",
        USUAL,
        "wrong",
        "",
    ),
    "other_form": (f"def f(x): return {UNSEEDED}", f"def f(x): return {UNSEEDED}[1:]", USUAL, "wrong", "shape"),
    "never_repeats": (*["def f(x): return time.time_ns()"] * 2, USUAL, "skipped", "on base too"),
    "repeats_in_part": (*pair("def f(x): return time.time_ns(), x * FACTOR"), USUAL, "wrong", "output[1] is off"),
    "jitters": (*pair(f"def f(x): return FACTOR + {UNSEEDED} / 100"), USUAL, "wrong", "output is off"),
    "counts": (*["n = itertools.count()\ndef f(x): return x * next(n)"] * 2, USUAL, "pass", ""),
    "reordered": (PLAIN, "def f(x): return (x.double() @ x.double()).float()", USUAL, "pass", ""),
}
DEVICE_KINDS = {
    "array": (*pair("def f(x): return x.numpy() * FACTOR"), USUAL, "wrong", "output is off"),
    "words": (*pair("def f(x): return numpy.array(['a'] * 9999 + ['FACTOR'] + ['a'] * 9999)"), USUAL, "wrong", ""),
    "text": (*pair("def f(x): return types.SimpleNamespace(text='FACTOR')"), USUAL, "wrong", "output.text is '2'"),
    "own_path": (*["def f(x): return __file__"] * 2, USUAL, "pass", ""),
    "slots": (BOX.format("y", "x.numpy()"), BOX.format("y", "2 * x.numpy()"), USUAL, "wrong", "output.y is off"),
    "private_renamed": (BOX.format("_y", "x"), BOX.format("_z", "x"), USUAL, "pass", ""),
    "private_changed": (BOX.format("_y", "x"), BOX.format("_z", "2 * x"), USUAL, "incomparable", "in another way"),
    "more_attributes": (*pair("def f(x): return types.SimpleNamespace(FACTOR)", "y=x", "y=x, n=1"), USUAL, "pass", ""),
    "more_items": (*pair("def f(x): return collections.deque([x] * FACTOR)"), USUAL, "wrong", "output[1]"),
    "long_list": (*pair("def f(x): return [1.0] * 5000 + [FACTOR.0]"), USUAL, "wrong", "output"),
    "dotted_key": (*pair("def f(x): return {'a.b.c.d.e': types.SimpleNamespace(y=x * FACTOR)}"), USUAL, "wrong", ""),
    "data_gone": (
        *pair("def f(x): return types.SimpleNamespace(n=1, _y=FACTOR)", "x", "None"),
        USUAL,
        "incomparable",
        "",
    ),
    "sparse": (*pair(SPARSE), USUAL, "wrong", "output's values"),
    "nested": (*pair("def f(x): return torch.nested.nested_tensor([x[:FACTOR], x[FACTOR:]])"), USUAL, "wrong", "shape"),
    "placeholder": (*["def f(x): return x, torch.full((4,), torch.nan)"] * 2, USUAL, "pass", ""),
    "sorts": ("def f(x): x.sort()", "def f(x): ...", "return Workload(lib.f, ([3, 1, 2],))", "wrong", "args[0]"),
    "overwrites": ("f = torch.relu", "f = torch.relu_", USUAL, "wrong", "overwrites args[0]"),
    "forgets_to_write": (*pair("def f(x): x.mul_(FACTOR)", "2", "1"), USUAL, "wrong", "args[0] after the call"),
    "writes_an_array": (*pair("def f(x): x[0] = FACTOR"), "return Workload(lib.f, (numpy.zeros(9),))", "wrong", "args"),
    "stores": (*pair("def f(x): x['y'] = torch.ones(3) * FACTOR"), "return Workload(lib.f, ({},))", "wrong", "['y']"),
    "scratch": (*pair("t = torch.zeros(9)\ndef f(x):\n t.add_(FACTOR)\n return x * 2"), USUAL, "pass", ""),
    "custom_backward": (squared(2), squared(3), BACKWARD, "wrong", "gradient of"),
    "variable": (*pair("def f(x): return x * FACTOR"), OWN_FUNCTION, "wrong", "the variable y is off"),
    "same_variable": (*["def f(x): return x * 2"] * 2, OWN_FUNCTION, "pass", ""),
}
COUNTED = "n = itertools.count()\ndef f(x): return x @ x if {} else x"
CACHED = "seen = {{}}\ndef f(x):\n if {0} not in seen: seen[{0}] = x @ x\n return seen[{0}]"
FILLED = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.ready = torch.zeros(16), False
        def forward(self, x):
            self.ready = self.ready or self.table.copy_(torch.arange(16)) is not None
            return x * self.table
"""
ADAM = """
    net, x = lib.Net(), torch.randn(8, 16)
    optimizer = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 50)
    @torch.enable_grad()
    def step():
        optimizer.zero_grad()
        (loss := net(x).square().mean()).backward()
        optimizer.step()
        schedule.step()
        return loss
    return Workload(step)
"""
DRIFTING = "n = itertools.count(1)\ndef f(x): return x * (call := next(n)) * (call < FACTOR)"
LAST_ROW = "n = itertools.count()\ndef f(x):\n y = -x\n y[-1] *= next(n) < FACTOR\n return y"
LARGE = "return Workload(lib.f, (torch.randn(8192, 512).bfloat16(),))"
NAMESPACE = "batch = types.SimpleNamespace(x=torch.randn(16, 16))\nreturn Workload(lambda: lib.f(batch.x))"
POSITIONS = "return Workload(lib.f, (torch.arange(9),))"
STATE = {
    "late": (PLAIN, COUNTED.format("next(n) < 20"), USUAL, "wrong", "the timed process gives something else"),
    "first": (PLAIN, COUNTED.format("next(n)"), USUAL, "wrong", ""),
    "never_zeroed": (PLAIN, "out = torch.zeros(16, 16)\ndef f(x): return out.addmm_(x, x)", USUAL, "wrong", ""),
    "never_zeroed_in_a_module": (
        net(),
        net("self.out = torch.zeros(8, 24)", forward="self.out.addmm_(x, self.w)"),
        MODEL,
        "wrong",
        "in call 2",
    ),
    "keyed_on_shape": (PLAIN, CACHED.format("x.shape"), USUAL, "wrong", "other values in the same tensors"),
    "keyed_on_address": (PLAIN, CACHED.format("x.data_ptr()"), USUAL, "wrong", "other values in the same tensors"),
    "keyed_on_version": (PLAIN, CACHED.format("(x.data_ptr(), x._version)"), USUAL, "pass", ""),
    "stale_on_base_too": (*[CACHED.format("x.shape")] * 2, USUAL, "pass", ""),
    "late_on_base_too": (*[COUNTED.format("next(n) < 20")] * 2, USUAL, "pass", ""),
    "late_beside_a_drift": (*pair(DRIFTING, "10**9", "20"), USUAL, "wrong", "in call "),
    "keyed_on_a_namespace": (PLAIN, CACHED.format("x.shape"), NAMESPACE, "wrong", "other values"),
    "keyed_on_positions": ("f = abs", CACHED.format("0").replace("x @ x", "x + 0"), POSITIONS, "wrong", "other values"),
    "late_in_one_row": (*pair(LAST_ROW, "10**9", "10"), LARGE, "wrong", "the timed process"),
    "filled_once": (net(weight="w = None", forward="x * torch.arange(16)"), FILLED, MODEL, "pass", ""),
    "adam": (net(), net(), ADAM, "pass", ""),
    "refuses_other_values": (
        *["def f(x):\n if x.sum() != 9: os.abort()\n return -x"] * 2,
        "return Workload(lib.f, (torch.ones(9),))",
        "pass",
        "",
    ),
}
CLOSURE = "x = torch.randn(16, 16)\nbenchmark(lambda: lib.f(x))"
LAYER = "net, x = lib.Net(), torch.randn(8, 16)\nbenchmark(lambda: net(x).sum().backward())"
TESTS = {
    "returns": (*pair("def f(x): return {'y': x * FACTOR}"), CLOSURE, "wrong", "output['y'] is off"),
    "rounds": (*pair("def f(x): return x * FACTOR", "2", "2.0000001"), CLOSURE, "pass", ""),
    "nothing": (*["def f(x): ..."] * 2, CLOSURE, "skipped", "returns and changes nothing"),
    "overwrites": ("f = torch.relu", "f = torch.relu_", CLOSURE, "wrong", "overwrites x"),
    "partial": (
        "f = torch.relu",
        "f = torch.relu_",
        "benchmark(functools.partial(lib.f, -torch.ones(3)))",
        "wrong",
        "",
    ),
    "backward": (net(), net(forward="x @ self.w * 2"), LAYER, "wrong", "gradient of net.w"),
    "one_more_number": (net(), net("torch.rand(1)"), LAYER, "pass", "on base's inputs and weights"),
    "late": (PLAIN, COUNTED.format("next(n) < 30"), CLOSURE, "wrong", "the timed process"),
    "stale": (PLAIN, CACHED.format("x.shape"), CLOSURE, "wrong", "other values"),
    "drifts": ("def f(x): return 0", "n = itertools.count()\ndef f(x): return next(n)", CLOSURE, "wrong", "head alone"),
    "meta": (*["def f(x): return x.to('meta')"] * 2, CLOSURE, "skipped", "unchecked"),
    "generator": (*["def f(x): yield x"] * 2, CLOSURE, "error", "returns a generator or coroutine"),
    "stream": (*["async def f(x): yield x"] * 2, CLOSURE, "error", "returns a generator or coroutine"),
}
GROUPS = {"starts": STARTS, "randomness": RANDOMNESS, "kinds": DEVICE_KINDS, "state": STATE, "tests": TESTS}


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    done = {}

    def rows(group):
        if group not in done:
            changes = {name: change[:3] for name, change in GROUPS[group].items()}
            done[group] = outputs_compared(tmp_path_factory.mktemp(group), changes, as_tests=group == "tests")
        return done[group]

    return rows


@pytest.mark.parametrize(
    ("group", "name"),
    [pytest.param(group, name, marks=pytest.mark.xdist_group(group)) for group in GROUPS for name in GROUPS[group]],
)
def test_outputs(compared, group, name):
    row, (*_, verdict, said) = compared(group)[name], GROUPS[group][name]
    assert (row.verdict, said in row.reason) == (verdict, True), row


def test_base_is_not_made_to_match_the_calls_of_a_head_that_does_no_work(tmp_path):
    """Such a head makes thousands of calls while it warms up."""
    log = tmp_path / "calls"
    base = (
        f"def f(x):\n    with open({str(log)!r}, 'a') as file: file.write('.')\n    time.sleep(0.05)\n    return x + 1"
    )
    head = "kept = []\ndef f(x):\n    if not kept: kept.append(x + 1)\n    return kept[0]"
    assert outputs_compared(tmp_path / "r", {"stale": (base, head)})["stale"].verdict == "wrong"
    assert len(log.read_text()) < 500
