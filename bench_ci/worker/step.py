"""One call of a workload in a mode: what runs before the clock starts, and what runs under it."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench_ci.api import Workload
from bench_ci.protocol import Settings
from bench_ci.worker import compiler, tensors
from bench_ci.worker.awaiting import awaited
from bench_ci.worker.devices.base import Call, Device
from bench_ci.worker.errors import CaseError, Skip
from bench_ci.worker.leaves import flatten
from bench_ci.worker.placement import Placement
from bench_ci.worker.state import Inventory

# Small enough that thousands of timed steps leave the weights in their usual range.
LEARNING_RATE = 1e-3
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Step:
    awaits: bool | None = None
    """Whether a call returns something to await. Only the first can tell, as `lambda: engine.generate()` shows."""

    def __init__(
        self,
        fn: Callable[..., Any],
        workload: Workload,
        settings: Settings,
        device: Device,
        placement: Placement | None,
        file: Path,
        eager: bool = False,
    ) -> None:
        self.file = file
        self.fn, self.workload, self.device, self.placement, self.eager = fn, workload, device, placement, eager
        self.mode: str = settings.mode
        self.amp = settings.dtype == "amp"
        self.shapes = [workload.args, *workload.inputs] if settings.shapes == "dynamic" else [workload.args]
        self.makes_arguments = workload.setup is not None
        self.repeatable = workload.setup is None and self.mode != "backward"
        """Whether one bound call can run many times over, with nothing in between."""
        self.source = workload.fn if workload.reference is not fn else fn
        self._cotangents: dict[tuple[Any, ...], Tensor] = {}

    @contextlib.contextmanager
    def context(self) -> Iterator[None]:
        """Entered around many calls, so that its own cost is not timed."""
        stance = compiler.eagerly() if self.eager else contextlib.nullcontext()
        with torch.set_grad_enabled(self.mode != "inference"), stance:
            yield

    def arguments(self, shape: int) -> Sequence[Any]:
        """Runs `setup`."""
        fresh = awaited(self.workload.setup()) if self.workload.setup else None
        if isinstance(fresh, tuple | list):
            if len(self.shapes) > 1:
                raise Skip("its setup returns the arguments, so the other shapes in `inputs` would never run")
            return self.placement.arguments(fresh) if self.placement else fresh
        # `setup=cache.zero_` returns the tensor that it reset, and means nothing by that.
        if isinstance(fresh, Tensor) and not any(fresh is held for held in self._held_by_setup):
            raise CaseError("setup must return a tuple of arguments, like (x,), or None, not a new tensor")
        return self.shapes[shape]

    @functools.cached_property
    def _held_by_setup(self) -> list[Tensor]:
        return list(tensors.named(setup=self.workload.setup, args=self.shapes).values())

    def roots(self, arguments: Sequence[Any] | None = None) -> dict[str, Any]:
        """All that a call can reach. Without `arguments`, what outlasts one call."""
        workload = self.workload
        given = {"args": workload.args, "inputs": workload.inputs} if arguments is None else {"args": arguments}
        return given | {"kwargs": workload.kwargs, "fn": self.source, "loss": workload.loss}

    def inventory(self, arguments: Sequence[Any] | None = None) -> Inventory:
        return Inventory.of(self.roots(arguments), str(self.file))

    def placeless(self, text: str) -> str:
        """Without the folders and addresses that differ from one process to the next."""
        return _ADDRESS.sub("", text.replace(f"{Path.cwd()}/", ""))

    def trained(self, arguments: Sequence[Any]) -> dict[str, Tensor]:
        """What gets a gradient: whatever asks for one, or else every floating argument."""
        held = tensors.named(args=arguments, kwargs=self.workload.kwargs, fn=self.source)
        trained = {name: tensor for name, tensor in held.items() if tensor.requires_grad and tensor.is_leaf}
        if not trained:
            given = tensors.named(args=arguments, kwargs=self.workload.kwargs)
            trained = {name: tensor.requires_grad_() for name, tensor in given.items() if tensor.is_floating_point()}
        if not trained:
            raise Skip(f"has no weights or floating arguments, so there is nothing for the {self.mode} mode to do")
        return trained

    def bind(self, arguments: Sequence[Any]) -> Call:
        """The timed part. It returns the forward output."""
        forward: Call = functools.partial(self.fn, *arguments, **self.workload.kwargs)
        if self.awaits is not False:
            forward = functools.partial(self._await, forward)
        if self.amp:
            forward = torch.autocast(self.device.torch.type, self.device.amp_dtype)(forward)
        if self.mode == "inference":
            return self.device.submitting(forward)
        trained = list(self.trained(arguments).values())
        if self.mode == "training":
            return self.device.submitting(functools.partial(self._train, forward, trained))
        _clear_gradients(trained)
        output, roots = self.device.submitting(functools.partial(self._forward, forward))()
        return self.device.submitting(functools.partial(_backward, output, *roots))

    def _await(self, forward: Call) -> Any:
        result = forward()
        self.awaits = self.awaits or inspect.isawaitable(result)
        return awaited(result)

    def _forward(self, forward: Call) -> tuple[Any, tuple[list[Tensor], list[Tensor | None]]]:
        output = forward()
        source = self.workload.loss(output) if self.workload.loss else output
        roots = [leaf for leaf in flatten(source).values() if isinstance(leaf, Tensor) and leaf.requires_grad]
        if not roots:
            raise CaseError("no output depends on a weight or argument, so there is no backward pass; limit its modes")
        return output, (roots, [None if self.workload.loss else self._cotangent(*one) for one in enumerate(roots)])

    def _cotangent(self, position: int, root: Tensor) -> Tensor:
        key = (position, root.shape, root.dtype)
        if key not in self._cotangents:
            self._cotangents[key] = _irregular_like(root)
        return self._cotangents[key]

    def restore_cotangents(self) -> None:
        """A backward kernel may save memory by writing its result over the gradient that it is given."""
        for cotangent in self._cotangents.values():
            cotangent.copy_(_irregular_like(cotangent))

    def _train(self, forward: Call, trained: list[Tensor]) -> Any:
        _clear_gradients(trained)
        output, roots = self._forward(forward)
        _backward(output, *roots)
        reached = [(tensor, tensor.grad) for tensor in trained if tensor.grad is not None]
        if reached:
            with torch.no_grad():
                torch._foreach_add_(*zip(*reached, strict=True), alpha=-LEARNING_RATE)
        return output


def require_work(output: Any) -> None:
    if inspect.isgenerator(output) or inspect.iscoroutine(output) or inspect.isasyncgen(output) or type(output) is map:
        if inspect.iscoroutine(output):
            output.close()
        raise CaseError(
            "returns a generator or coroutine, whose work would never run; "
            "consume it, as with list(), `async for` or asyncio.run()"
        )


def _irregular_like(root: Tensor) -> Tensor:
    """The same each time. The gradient of a plain sum vanishes behind a norm or a softmax, and checks nothing."""
    if not root.dim():
        return torch.ones_like(root)
    eighths = torch.randint(-8, 9, root.shape, generator=torch.Generator().manual_seed(0), dtype=torch.int8)
    # Powers of two, so the values are the same in every dtype.
    scale = 2.0 ** -min(3 + root.numel().bit_length() // 2, 10)
    return (eighths.to(root.dtype) * scale).to(root.device)


def _backward(output: Any, roots: list[Tensor], cotangents: list[Tensor | None]) -> Any:
    torch.autograd.backward(roots, cotangents)
    return output


def _clear_gradients(trained: list[Tensor]) -> None:
    for tensor in trained:
        tensor.grad = None
