"""One call of what a test gave the fixture, in the state that the test has set up."""

import contextlib
import gc
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bench_ci.api import Workload
from bench_ci.protocol import Settings
from bench_ci.worker.devices.base import Device
from bench_ci.worker.pytest.fixture import Call
from bench_ci.worker.step import Step


class FixtureStep(Step):
    awaits = False  # nor does pytest-benchmark's fixture

    def __init__(
        self, call: Call, settings: Settings, device: Device, file: Path, placeless: Callable[[str], str]
    ) -> None:
        workload = Workload(call.target, tuple(call.args), kwargs=call.kwargs, place=False)
        super().__init__(call.target, workload, settings, device, None, file)
        self.call, self._placeless = call, placeless
        self.makes_arguments = call.setup is not None
        self.repeatable = not (call.setup or call.teardown)
        self._to_tear_down: Sequence[Any] | None = None

    @contextlib.contextmanager
    def context(self) -> Iterator[None]:
        """Leaves the grad mode as the test has it."""
        paused = self.call.disable_gc and gc.isenabled()
        if paused:
            gc.disable()
        try:
            yield
            self._tear_down()
        finally:
            if paused:
                gc.enable()

    def arguments(self, shape: int) -> Sequence[Any]:
        """Runs the last call's teardown and this one's setup, which may also give the keyword arguments."""
        self._tear_down()
        args, kwargs = self.shapes[shape], self.call.kwargs
        if self.call.setup and (fresh := self.call.setup()):
            if args or kwargs:
                raise TypeError("pedantic's setup returns the arguments, so args and kwargs cannot be given too")
            args, kwargs = fresh
        self.workload.kwargs, self._to_tear_down = kwargs, args
        return args

    def placeless(self, text: str) -> str:
        return self._placeless(text)

    def _tear_down(self) -> None:
        args, self._to_tear_down = self._to_tear_down, None
        if self.call.teardown and args is not None:
            self.call.teardown(*args, **self.workload.kwargs)


class CheckedStep(FixtureStep):
    """Keeps what the rest of the test will want: the last result, and each call's time."""

    result: Any = None

    def bind(self, arguments: Sequence[Any]) -> Callable[[], Any]:
        bound = super().bind(arguments)

        def kept() -> Any:
            self.device.synchronize()
            started = time.perf_counter()
            self.result = bound()
            self.device.synchronize()
            self.call.seconds.append(time.perf_counter() - started)
            return self.result

        return kept

    def once(self) -> None:
        with self.context():
            self.bind(self.arguments(0))()
