"""What a command that measures holds while it runs."""

from typing import Any

from bench_ci.execute import torchrun
from bench_ci.execute.workspace import Workspace
from bench_ci.measure.launcher import Launcher
from bench_ci.measure.request import Request
from bench_ci.model.plan import read_plan
from bench_ci.plan.what import resolve
from bench_ci.store.sources import load_recent
from bench_ci.util.progress import Say


class RunContext:
    """Most of its users need only the workspace, or only the launcher."""

    def __init__(self, request: Request, say: Say) -> None:
        torchrun.current()  # first, so that the other ranks hear of any error here
        self.request, self.say = request, say
        self.plan, self.history = read_plan(request.plan) if request.plan else None, load_recent(request.history)
        what = resolve(request.what, request.runner, request.device, self.plan.labels if self.plan else None)
        runner = what.runner
        what.runner = runner.model_copy(
            update={"image": request.image or runner.image, "pin": request.pin or runner.pin}
        )
        what.setups = [request.setup] if request.setup else what.setups
        what.pass_env += request.pass_env
        self.launcher = Launcher(what, request)
        self.workspace = Workspace(what, say, any(":" in str(name) for name in request.axes.get("backend", [])))

    def __enter__(self) -> "RunContext":
        return self

    def __exit__(self, *ending: Any) -> None:
        self.workspace.__exit__(*ending)
