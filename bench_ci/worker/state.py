"""What a call can read and write, and copies of it to see what the call changed and to undo that."""

import contextlib
import random
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from bench_ci.worker import ranks, tensors
from bench_ci.worker.leaves import digest, identical, on_host, pieces
from bench_ci.worker.tensors import Role

# Beyond this many bytes, tensors that are not known to change are not copied, so a large model is never held twice.
COPY_BUDGET = 2**30

_ARGUMENT = re.compile(r"(kw)?args\[")


def is_argument(name: str) -> bool:
    return bool(_ARGUMENT.match(name))


@dataclass
class Inventory:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    """A NumPy array is here as a tensor on the same memory."""
    roles: dict[str, Role] = field(default_factory=dict)
    plain_inputs: list[Any] = field(default_factory=list)
    modules: list[nn.Module] = field(default_factory=list)
    generators: list[Any] = field(default_factory=list)
    schedules: list[dict[Any, Any]] = field(default_factory=list)
    """Where optimisers and their schedulers keep step counts and learning rates."""
    sharded: bool = False
    """Whether some of the tensors are this rank's parts of distributed ones."""

    @classmethod
    def of(cls, roots: Mapping[str, Any], file: str) -> "Inventory":
        found = cls()
        for name, value, role in tensors.walk(roots, file):
            if isinstance(value, tensors.PLAIN):
                found.plain_inputs += [value] * (role == "input" and value is not None)
            elif isinstance(value, Tensor):
                found._add(name, value, role)
            elif tensors.is_array(value) and value.flags.writeable:
                with contextlib.suppress(TypeError, ValueError):  # strings, objects, negative strides
                    found._add(name, torch.from_numpy(value), role)
            elif isinstance(value, nn.Module):
                found.modules.append(value)
            elif isinstance(value, torch.optim.Optimizer):
                found.schedules += [*value.param_groups, *value.state.values()]
            elif isinstance(value, torch.optim.lr_scheduler.LRScheduler):
                found.schedules.append(vars(value))
            elif isinstance(value, torch.Generator | random.Random) or type(value).__module__.startswith(
                "numpy.random"
            ):
                found.generators.append(value)
        known = set(map(id, found.tensors.values()))
        for leaf in _autograd_leaves(list(found.tensors.values())):
            if id(leaf) not in known:
                # Named by its values, since its place in the graph is the library's choice.
                found._add(f"tensor {digest(leaf)[:6]}", leaf, "state")
        return found

    def _add(self, name: str, tensor: Tensor, role: Role) -> None:
        if not (nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_nested) and tensor.layout == torch.strided:
            name = tensors.unique(name, self.tensors)
            self.tensors[name] = ranks.shard(tensor)
            self.sharded |= self.tensors[name] is not tensor
            self.roles[name] = "state" if role == "input" and isinstance(tensor, nn.Parameter) else role

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.tensors.items() if self.roles[name] == "input"}

    @property
    def trainable(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.tensors.items() if tensor.requires_grad and tensor.is_leaf}

    def only(self, names: Collection[str]) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.tensors.items() if name in names}


def _autograd_leaves(roots: list[Tensor]) -> Iterator[Tensor]:
    """Where `y.backward()` leaves gradients, though the call was given only `y`."""
    waiting, seen = [tensor.grad_fn for tensor in roots], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable


def affordable(named: Mapping[str, Tensor], everything: bool = False) -> dict[str, Tensor]:
    """The tensors worth copying: all that are being trained, then the smallest first."""
    chosen, spent = {}, 0
    for name, tensor in sorted(named.items(), key=lambda item: tensors.size(item[1])):
        spent += tensors.size(tensor)
        trained = tensor.requires_grad and torch.is_grad_enabled()
        if tensor.layout == torch.strided and not tensor.is_meta and (trained or everything or spent <= COPY_BUDGET):
            chosen[name] = tensor
    return chosen


def overwrite(tensor: Tensor, value: Tensor) -> None:
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        if tensor.shape != value.shape:
            tensor.data = value.to(tensor.device, copy=True)
            return
        # The elements of an expanded tensor share their memory, and can only be written once.
        once = tuple(slice(None if stride else 1) for stride in tensor.stride())
        (tensor.detach() if all(tensor.stride()) else tensor.detach()[once]).copy_(value[once])


class Snapshot:
    """The values that some tensors had. Of an argument that is too large to copy, it keeps a checksum."""

    def __init__(
        self, named: Mapping[str, Tensor], current: "Snapshot | None" = None, everything: bool = False
    ) -> None:
        """`current` is one whose values still hold, and need not be copied again."""
        known = {id(tensor): current.values[name] for name, tensor in current.live.items()} if current else {}
        self.live: dict[str, Tensor] = affordable(named, everything)
        self.live |= {name: tensor for name, tensor in named.items() if id(tensor) in known}
        self.values: dict[str, Tensor] = {
            name: known[id(tensor)] if id(tensor) in known else on_host(tensor) for name, tensor in self.live.items()
        }
        large = {
            name: one for name, one in named.items() if name not in self.live and not isinstance(one, nn.Parameter)
        }
        self._checksums = {name: (one, _checksum(one)) for name, one in affordable(large, everything=True).items()}

    def changed(self) -> list[str]:
        large = [name for name, (tensor, checksum) in self._checksums.items() if _checksum(tensor) != checksum]
        return self._changed_copies() + large

    def _changed_copies(self) -> list[str]:
        now = ((name, tensor.detach().cpu()) for name, tensor in self.live.items())
        return [name for name, tensor in now if not identical(tensor, self.values[name].to(tensor.dtype))]

    def restore(self) -> None:
        for name in self._changed_copies():
            overwrite(self.live[name], self.values[name])

    def keep_only(self, names: Collection[str]) -> None:
        self.live = {name: tensor for name, tensor in self.live.items() if name in names}
        self.values, self._checksums = {name: self.values[name] for name in self.live}, {}


def _checksum(tensor: Tensor) -> tuple[str, list[int]]:
    """The sums see any write, and the digest a change of order."""
    as_integers = {1: torch.int8, 2: torch.int16}.get(tensor.element_size(), torch.int32)
    return digest(tensor), [int(piece.view(as_integers).sum(dtype=torch.int32)) for piece in pieces(tensor)]


def generator_reset(generator: Any) -> Callable[[], Any]:
    """Puts a generator of torch, Python or NumPy back to the state that it has now."""
    if hasattr(generator, "bit_generator"):
        bits, state = generator.bit_generator, generator.bit_generator.state
        return lambda: setattr(bits, "state", state)
    for read, write in (("get_state", "set_state"), ("getstate", "setstate")):
        with contextlib.suppress(AttributeError, NotImplementedError):  # SystemRandom has no state
            state = getattr(generator, read)()
            return lambda: getattr(generator, write)(state)
    return lambda: None


class Rewind:
    """Puts back what calls keep changing, so that a later call must repeat an earlier one.

    A table that is filled once stays filled, and a library's globals stay as they are: neither is an excuse for
    another output.
    """

    def __init__(self, held: Inventory, names: Collection[str] | None = None) -> None:
        """Comes before the first call. Without `names`, `keep_only` must follow."""
        self.first = Snapshot(held.tensors if names is None else held.only(names))
        self.later = Snapshot({})
        self._gradients = [(one, None if one.grad is None else one.grad.clone()) for one in held.trainable.values()]
        self._generators = list(map(generator_reset, held.generators))
        self._numbers: dict[int, tuple[dict[Any, Any], dict[Any, Any]]] = {}
        self._keep_numbers(held)

    def _keep_numbers(self, held: Inventory) -> None:
        for table in held.schedules:
            numbers = {key: value for key, value in table.items() if isinstance(value, int | float)}
            self._numbers.setdefault(id(table), (table, numbers))

    def add(self, held: Inventory, names: Collection[str]) -> None:
        """What the first call has made, such as an optimiser's moments, or has shown to be worth a copy."""
        self.later = Snapshot(held.only(set(names) - self.first.live.keys()), everything=True)
        self._keep_numbers(held)

    def keep_only(self, names: Collection[str]) -> None:
        self.first.keep_only(names)
        self.later.keep_only(names)

    def __call__(self) -> None:
        self.first.restore()
        self.later.restore()
        for tensor, gradient in self._gradients:
            if gradient is not None or tensor.grad is not None:
                tensor.grad = None if gradient is None else gradient.clone()
        for reset in self._generators:
            reset()
        for table, numbers in self._numbers.values():
            table.update(numbers)
