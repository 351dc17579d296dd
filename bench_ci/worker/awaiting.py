"""The event loop of a case. Each case has a process of its own, and so one loop from its build to its last call."""

import asyncio
import functools
import inspect
import warnings
from typing import Any

# Dynamo takes one for a plain function, and an `await` in it can corrupt the process's memory.
NOT_COMPILABLE = "torch.compile cannot compile an async function; give the parts that compute to ctx.compile"


@functools.cache
def loop() -> asyncio.AbstractEventLoop:
    """The one that the benchmark has set, if any, since its queues and connections may be bound to that."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            current = asyncio.get_event_loop()
        if not current.is_closed():
            return current
    except RuntimeError:
        pass
    asyncio.set_event_loop(fresh := asyncio.new_event_loop())
    return fresh


def awaited(result: Any) -> Any:
    return loop().run_until_complete(result) if inspect.isawaitable(result) else result


def is_async(fn: Any) -> bool:
    return any(inspect.iscoroutinefunction(one) for one in (fn, getattr(fn, "forward", None), type(fn).__call__))


def has_background_tasks() -> bool:
    """How much of their work falls into one call is a matter of timing."""
    return bool(loop.cache_info().currsize and asyncio.all_tasks(loop()))
