"""The event loop of a case. Each case has a process of its own, and so one loop from its build to its last call."""

import asyncio
import functools
import inspect
import warnings
from typing import Any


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


def has_background_tasks() -> bool:
    """How much of their work falls into one call is a matter of timing."""
    return bool(loop.cache_info().currsize and asyncio.all_tasks(loop()))
