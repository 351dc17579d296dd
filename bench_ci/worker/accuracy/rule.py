"""The accuracy rule: a result may be off from float64 by a small multiple of the reference's own error."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from bench_ci.protocol import NO_OUTPUT, Check
from bench_ci.worker.leaves import Leaf, Leaves, identical

# The error of a few elements is a matter of luck, so the reference's is a poorer guide there.
MULTIPLE, MULTIPLE_FOR_FEW, FEW = 3.0, 10.0, 32
# The worst single element may be this many times further off than the root mean square may.
WORST_ELEMENT = 4.0
# Other orders of summation and other approximations of exp or erf differ by about this much.
FLOOR = {torch.float64: 1e-10, torch.float32: 1e-5}
# Without float64 both sides' errors are unknown, and add up.
DIRECT_FLOOR = 10.0
# An allowance this large would let almost any result through.
MEANINGLESS = 0.3
# A gradient that is zero in exact arithmetic is rounding noise at the scale of the other gradients.
SHARE_OF_LARGEST_GRADIENT = 0.01
# A gradient is a sum over the batch. Chunked kernels, like micro-batches, add it up in its own dtype in many pieces.
PIECES = 64
# The root mean square of one rounding's relative error, in units of eps: 1/√12 of a step, which is 0.5 to 1 eps.
ONE_ROUNDING = 0.21
# Masks fill with values this large, which say nothing about the scale of the rest.
SENTINEL = 1e8
# How the names of values begin or end.
OUTPUT, GRADIENT, VARIABLE, CHANGED = "output", "gradient of ", "the variable ", " after the call"
_NOTHING_FINITE = "holds only NaN or infinity"


@dataclass(frozen=True)
class Allowance:
    tolerance: float = 0.0
    precision: torch.dtype = torch.float64
    """The coarsest type that the computation passes through, which may be coarser than its output."""
    same_dtypes: bool = True
    scatter: Mapping[str, float] = field(default_factory=dict)
    """A further tolerance for each value that the reference does not repeat."""


def judge(result: Leaves, reference: Leaves, truth: Leaves | None, allowance: Allowance) -> Check:
    """The first value that is off, or else the closest call. Without `truth`, the reference has to stand in."""
    for name in [*reference, *result]:
        if name not in result or name not in reference:
            return Check("wrong", None, f"{name} is {'missing' if name in reference else 'not in the reference'}")
    gradient_scale = None
    checks, void = [], []
    for name, expected in reference.items():
        actual, exact = result[name], truth.get(name) if truth else None
        if isinstance(actual, Tensor) and isinstance(expected, Tensor):
            exact = exact if isinstance(exact, Tensor) and exact.shape == expected.shape else None
            if (exact is None or exact is expected) and _same_and_finite(actual, expected):
                checks.append(Check("pass", 0.0))
                continue
            is_gradient = name.startswith(GRADIENT)
            if is_gradient and gradient_scale is None:
                gradient_scale = _gradient_scale(reference)
            least_scale = gradient_scale if gradient_scale and is_gradient else 0.0
            allowed = replace(allowance, tolerance=allowance.tolerance + allowance.scatter.get(name, 0.0))
            check = _judge_tensor(actual, expected, exact, allowed, least_scale, is_gradient)
            if check.status == "wrong" and actual.is_floating_point() and actual.numel() and actual.isnan().all():
                return Check("wrong", None, f"{name} is all NaN")
            if check.reason == _NOTHING_FINITE:
                # NaN may stand for "not computed" beside the main result, and a mask may be all infinite.
                if name.startswith(OUTPUT) and actual.isnan().all() and actual.numel() >= max(_largest(reference), 2):
                    return Check("wrong", None, f"{name} is all NaN")
                void += [name] * name.startswith(OUTPUT)
                continue
        elif type(actual) is not type(expected) or actual != expected:
            check = Check("wrong", None, f"is {_sketch(actual)}, and should be {_sketch(expected)}")
        else:
            check = Check("unchecked" if expected is None else "pass", 0.0)
        if check.status == "wrong":
            return Check("wrong", check.share, f"{name} {check.reason}")
        if check.status == "incomparable" and not name.startswith(GRADIENT):
            checks.append(Check("incomparable", None, f"{name} {check.reason}"))
        elif check.status == "pass":
            checks.append(check)
    return Check("wrong", None, f"{void[0]} {_NOTHING_FINITE}") if void and not checks else worst(checks)


def narrowed(result: Leaves, reference: Leaves) -> Leaves:
    """Other code may give a value in a wider floating type, which is then judged as the reference's would hold it."""

    def narrow(actual: Leaf, expected: Leaf) -> Leaf:
        if not (isinstance(actual, Tensor) and isinstance(expected, Tensor)):
            return actual
        alike = any(kind(actual) and kind(expected) for kind in (torch.is_floating_point, torch.is_complex))
        return actual.to(expected.dtype) if alike and actual.itemsize > expected.itemsize else actual

    return {name: narrow(leaf, reference.get(name)) for name, leaf in result.items()}


def _same_and_finite(actual: Tensor, expected: Tensor) -> bool:
    """By far the most common outcome, and a hundred times quicker to see than an error is to work out."""
    same = actual.dtype == expected.dtype and actual.numel() > 0 and torch.equal(actual, expected)
    return same and (not actual.is_floating_point() or math.isfinite(actual[(0,) * actual.dim()]))


def _largest(leaves: Leaves) -> int:
    outputs = (leaf for name, leaf in leaves.items() if name.startswith(OUTPUT) and isinstance(leaf, Tensor))
    return max((leaf.numel() for leaf in outputs if leaf.is_floating_point()), default=0)


def _gradient_scale(reference: Leaves) -> float:
    gradients = (leaf for name, leaf in reference.items() if name.startswith(GRADIENT) and isinstance(leaf, Tensor))
    return SHARE_OF_LARGEST_GRADIENT * max(_rms(_real(leaf).nan_to_num(0, 0, 0)) for leaf in gradients)


def mismatch(result: Leaves, reference: Leaves, allowance: Allowance, closely: bool = False) -> str:
    """How two runs of the same code differ beyond rounding, if they do. `closely` is for code that repeats exactly."""
    if is_same(result, reference):
        return ""
    check = judge(result, reference, reference if closely else None, allowance)
    return check.reason if check.status == "wrong" else ""


def is_same(one: Leaves, other: Leaves) -> bool:
    return one.keys() == other.keys() and all(_same(one[name], other[name]) for name in one)


def _same(one: Leaf, other: Leaf) -> bool:
    if isinstance(one, Tensor) and isinstance(other, Tensor):
        return identical(one, other)
    return type(one) is type(other) and one == other


def scatter(one: Leaves, other: Leaves, allowance: Allowance) -> dict[str, float]:
    """For each value in which two runs of the same code differ, the tolerance that it needs. Infinite if none does."""
    found = dict.fromkeys(one.keys() ^ other.keys(), math.inf)
    for name in one.keys() & other.keys() if mismatch(other, one, allowance) else ():
        a, b = one[name], other[name]
        if mismatch({name: b}, {name: a}, allowance):
            found[name] = math.inf
            if isinstance(a, Tensor) and isinstance(b, Tensor) and a.is_floating_point() and a.shape == b.shape:
                error = (_real(a) - _real(b)) / max(_rms(_real(a)), torch.finfo(torch.float64).tiny)
                needed = MULTIPLE * max(_rms(error), float(error.abs().max()) / WORST_ELEMENT)
                # The distance between two draws is luck where it rests on a few numbers, such as one shift of all.
                if a.numel() > FEW and float(error.std()) > _rms(error) / 2 and needed < MEANINGLESS:
                    found[name] = needed
    return found


def worst(checks: list[Check]) -> Check:
    return max(checks, key=lambda check: check.severity, default=Check("unchecked", None, NO_OUTPUT))


def _sketch(leaf: Tensor | str | None) -> str:
    return "a tensor" if isinstance(leaf, Tensor) else f"{leaf!r:.60}"


def _judge_tensor(
    actual: Tensor, expected: Tensor, exact: Tensor | None, allowance: Allowance, least_scale: float, is_sum: bool
) -> Check:
    if actual.shape != expected.shape:
        return Check("wrong", None, f"has the shape {list(actual.shape)}, and should have {list(expected.shape)}")
    inexact = [tensor.is_floating_point() or tensor.is_complex() for tensor in (actual, expected)]
    if actual.dtype != expected.dtype and (allowance.same_dtypes or not all(inexact)):
        return Check("wrong", None, f"has the dtype {actual.dtype}, and should have {expected.dtype}")
    if not expected.numel():
        return Check("unchecked")
    if not all(inexact):
        return _judge_exact(actual, expected, expected if exact is None else exact)
    limits = torch.finfo(expected.dtype)
    result, reference = _real(actual), _real(expected)
    truth = reference if exact is None else _real(exact)
    # One sum shows any NaN or infinity, and most outputs have none.
    if not math.isfinite(sum(float(values.sum()) for values in (result, reference, truth))):
        # A value beyond the dtype's range is right as its limit or as infinity; finfo.min is a common mask.
        beyond = truth.abs() > limits.max
        truth = torch.where(
            ~truth.isfinite() & reference.isfinite() | beyond & (reference.abs() >= limits.max), reference, truth
        )
        special = ~(result.isfinite() & truth.isfinite())
        differing = special & (result != truth) & ~(result.isnan() & truth.isnan())
        if differing.any():
            first = int(differing.nonzero()[0])
            extent = f"in {int(differing.sum()):,} of {len(result):,} elements"
            return Check("wrong", None, f"has {result[first]:g} where {truth[first]:g} belongs, {extent}")
        if special.all():
            return Check("incomparable", None, _NOTHING_FINITE)
        # Where the reference itself overflows, its error is no yardstick.
        reference = torch.where(reference.isfinite(), reference, truth)
        result, reference, truth = (values[~special] for values in (result, reference, truth))
    truth = truth.clamp(limits.min, limits.max)
    dtype = max(allowance.precision, actual.dtype.to_real(), expected.dtype.to_real(), key=lambda d: torch.finfo(d).eps)
    floor = FLOOR.get(dtype) or torch.finfo(dtype).eps * (0.25 + 2 / math.sqrt(len(truth)))
    direct_floor = DIRECT_FLOOR * floor + allowance.tolerance
    floor = direct_floor if exact is None else floor + allowance.tolerance
    magnitude = truth.abs()
    scale = magnitude.clamp_(min=max(_typical(magnitude, reference != truth), least_scale, limits.tiny))
    error, own = (result - truth).abs_().div_(scale), (reference - truth).abs_().div_(scale)
    multiple = MULTIPLE if len(truth) > FEW else MULTIPLE_FOR_FEW
    allowed = multiple * _rms(own) + floor
    element_limit = multiple * float(own.max()) + WORST_ELEMENT * max(floor, allowed / 2)
    # Rounding has no direction, so it does not explain a result that is too large or too small as a whole.
    if is_sum and exact is not expected and _rms_along((result - truth) / scale, truth / scale) <= allowed:
        noise = _noise_of_accumulating(actual.dtype)
        # Independent errors add as squares.
        allowed = math.hypot(allowed, noise)
        # Where large terms cancel, a small element was rounded at their size, which the largest element stands for.
        excess = error / (2 * noise * truth.abs().max() / scale).hypot_(error.new_tensor(element_limit))
    else:
        excess = error / element_limit
    overall, single = _rms(error) / allowed, float(excess.max())
    share = min(max(overall, single), 1e300)
    in_float64 = exact is not None and exact is not expected
    against = "float64" if in_float64 else "the reference"
    if overall > 1:
        own_error = f" (the reference's own error is {_rms(own):.1e})" * in_float64
        return Check(
            "wrong",
            share,
            f"is off from {against} by {_rms(error):.1e} of its scale, and {allowed:.1e} is allowed{own_error}",
        )
    if single > 1:
        at = int(excess.argmax())
        values = f"has {result[at]:.6g} where {against} has {truth[at]:.6g}"
        return Check("wrong", share, f"{values}, {single:.3g} times the error allowed")
    if allowed - allowance.tolerance > MEANINGLESS and _rms((result - reference) / scale) > direct_floor:
        return Check(
            "incomparable", None, f"cannot be judged: the reference itself is off from float64 by {_rms(own):.0%}"
        )
    return Check("pass", share)


def _noise_of_accumulating(dtype: torch.dtype) -> float:
    """Each piece rounds the running sum, whose square is on average half that of the whole."""
    return ONE_ROUNDING * torch.finfo(dtype).eps * math.sqrt(PIECES / 2)


def _rms_along(error: Tensor, direction: Tensor) -> float:
    """Of the part of the error that is a multiple of `direction`."""
    size = _rms(direction)
    return abs(float(error @ direction)) / len(error) / size if size else 0.0


def _judge_exact(actual: Tensor, expected: Tensor, exact: Tensor) -> Check:
    """Integers have no tolerance, but an argmax may go either way as often as rounding sways the reference's."""
    off, own = int((actual != exact).sum()), int((expected != exact).sum())
    if torch.equal(actual, expected) or not off:
        return Check("pass", 0.0)
    if off > MULTIPLE * own:
        return Check(
            "wrong", off / (MULTIPLE * own) if own else None, f"differs in {off:,} of {actual.numel():,} elements"
        )
    if MULTIPLE * own > MEANINGLESS * actual.numel():
        return Check("incomparable", None, "cannot be judged: rounding changes it in the reference too; use check=")
    return Check("pass", off / (MULTIPLE * own))


def _typical(magnitude: Tensor, computed: Tensor) -> float:
    """The scale of the values that were really computed, leaving out masks and constants."""
    if float(magnitude.max()) > 1e3:
        ordinary = magnitude < SENTINEL
        for chosen in (computed & ordinary, ordinary):
            # Mostly huge values are the output's true scale, unless they are all one constant.
            rest = magnitude[~chosen]
            if chosen.any() and (
                not len(rest) or 2 * int((rest == rest.max()).sum()) > len(rest) or chosen.double().mean() > 0.25
            ):
                return _rms(magnitude[chosen])
    return _rms(magnitude)


def _real(tensor: Tensor) -> Tensor:
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).flatten().double()


def _rms(values: Tensor) -> float:
    return float(torch.linalg.vector_norm(values)) / math.sqrt(max(len(values), 1))
