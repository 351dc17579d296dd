"""This process's place among a case's ranks. With no process group, each function gives back what it was given.

Every rank must make the same calls, so any choice about another call goes through here.
"""

import functools
import os
import time
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor

from bench_ci.protocol import GPU_KINDS, Check, Rank, decode, encode
from bench_ci.worker import linux
from bench_ci.worker.errors import CaseError

dist: Any = torch.distributed
# The controller holds the ranks to the case's timeout, and can tell which of them is late.
_NEVER = timedelta(days=7)
_ours: Any = None
"""A group for agreeing among ourselves, so that the workload's own see nothing of that."""


def take_device(rank: Rank, kind: str) -> None:
    """Before the device is opened."""
    if kind in GPU_KINDS and (count := torch.accelerator.device_count()):
        if count < rank.local_count:
            raise CaseError(f"needs a GPU for each of {rank.local_count} ranks, and this machine has {count}")
        torch.accelerator.set_device_index(rank.local)


def join(rank: Rank, device: torch.device) -> None:
    global _ours
    if not dist.is_available():
        raise CaseError("this build of torch has no torch.distributed")
    places = {"RANK": rank.index, "WORLD_SIZE": rank.count, "LOCAL_RANK": rank.local}
    os.environ.update({name: str(value) for name, value in (places | {"LOCAL_WORLD_SIZE": rank.local_count}).items()})
    if rank.count == rank.local_count:
        os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    if rank.agent:
        os.environ.update(MASTER_ADDR=rank.agent, MASTER_PORT=str(rank.port))
        store: Any = dist.PrefixStore(rank.meeting, dist.TCPStore(rank.agent, rank.port, timeout=_NEVER))
    else:
        store = dist.FileStore(rank.meeting, rank.count)
    if rank.verifies:
        dist.set_debug_level(dist.DebugLevel.DETAIL)
    on_host = device.type == "cpu"
    backend = "gloo" if on_host else f"cpu:gloo,{device.type}:{dist.get_default_backend_for_device(device)}"
    dist.init_process_group(
        backend,
        timeout=_NEVER,
        world_size=rank.count,
        rank=rank.index,
        store=store,
        device_id=None if on_host else device,
    )
    _ours = dist.new_group(backend="gloo", timeout=_NEVER)


@functools.cache
def calm_gloo() -> None:
    """Its network thread spins on a message that comes early, and so takes whole time slices from the rank's work."""
    if joined():
        linux.run_only_when_idle("gloo_tcp_loop")


def let_gloo_finish() -> None:
    """It wakes a collective's waiter first, and then writes to the profiler's event, which may be freed by then."""
    asleep = 0
    # More than once, since a thread that waits for the interpreter's lock is asleep too.
    while asleep < 2 and dist.is_available() and dist.is_initialized():
        time.sleep(2e-4)
        asleep = 0 if "R" in linux.thread_states("pt_gloo_runloop").values() else asleep + 1


def joined() -> bool:
    return _ours is not None


def place() -> tuple[int, int]:
    """This rank, and how many there are."""
    return (_ours.rank(), _ours.size()) if joined() else (0, 1)


def barrier() -> None:
    largest(0)


def largest(value: float) -> float:
    if not joined():
        return value
    with torch._C.DisableTorchFunction():
        shared = torch.tensor([value], dtype=torch.float64, device="cpu")
        dist.all_reduce(shared, dist.ReduceOp.MAX, _ours)
        return shared.item()


def anyone(holds: object) -> bool:
    return bool(largest(bool(holds)))


def everyone(holds: object) -> bool:
    return not anyone(not holds)


def worst(check: Check) -> Check:
    if not joined():
        return check
    # Not all_gather_object, which needs NumPy.
    text = encode(check)
    own = torch.tensor(list(text.ljust(int(largest(len(text))))), dtype=torch.uint8, device="cpu")
    gathered = [torch.empty_like(own) for _ in range(_ours.size())]
    dist.all_gather(gathered, own, _ours)
    return Check.of_ranks([decode(bytes(one.tolist())) for one in gathered])


def shard(tensor: Tensor) -> Tensor:
    """What this rank holds of a distributed tensor."""
    local: Tensor = getattr(tensor, "_local_tensor", tensor) if joined() else tensor
    return local


def whole(tensor: Tensor) -> Tensor:
    """All ranks' parts together, which stay the same when a change splits them in another way."""
    gathered: Tensor = tensor if shard(tensor) is tensor else tensor.detach().full_tensor()  # type: ignore[attr-defined]
    return gathered
