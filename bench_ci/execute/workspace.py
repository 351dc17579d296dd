"""The scratch folder of one command, and the sides that it sets up there."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

from bench_ci.execute.bundle import write_bundle
from bench_ci.execute.prepare import own_code
from bench_ci.execute.repository import top_level
from bench_ci.execute.side import Side
from bench_ci.execute.variables import IN_CONTAINERS, Variables
from bench_ci.model.base import legible
from bench_ci.plan.what import What, benchmark_files
from bench_ci.util.errors import InputError
from bench_ci.util.progress import Say
from bench_ci.util.scratch import leave_awkward_temporary_folder, scratch_folder

NO_IMAGE = "none"
"""As the name of an image: this machine itself."""
DEFAULT_PYTHON = "BENCH_CI_JOB_PYTHON"
"""The variable in which the action names the job's interpreter. As a flag it would end up in every rerun command."""


class Workspace(contextlib.ExitStack):
    """Leaving it ends the workers and removes the folder."""

    def __init__(self, what: What, say: Say, own_backend: bool) -> None:
        """`own_backend` says that a backend is the user's code, even if all the benchmarks are built in."""
        super().__init__()
        self.what, self.say, self.inherited = what, say, Variables(what.pass_env)
        self.uses_image = False
        self._folders = [
            one.path if one.path.is_dir() else one.path.parent for one in what.selections if not one.built_in
        ]
        self.git_root = next(filter(None, map(top_level, [*self._folders[:1], Path.cwd()])), None)
        self.repository = self.git_root or Path.cwd().resolve()
        self._has_own_code = bool(self._folders or own_backend or self.git_root or what.setups)
        self._runs_pytest = any(
            one.is_for_pytest(file) for one in what.selections for file in benchmark_files(one.path)
        )
        if remark := leave_awkward_temporary_folder():
            say(remark)
        with contextlib.ExitStack() as until_ready:
            self.scratch = until_ready.enter_context(scratch_folder())
            self.bundle = write_bundle(self.scratch / "bundle")
            self.enter_context(until_ready.pop_all())

    def side(self, name: str, python: str | None, root: Path | None = None, image: str | None = None) -> Side:
        """`python` is a path inside the image, which by default is the runner's. Without `root`, nothing is copied."""
        if (image := image or self.what.runner.image or NO_IMAGE) != NO_IMAGE:
            side = self._side_in_image(image, name, python, root)
        elif found := shutil.which(python := python or os.environ.get(DEFAULT_PYTHON) or sys.executable):
            side = Side(
                str(Path(found).absolute()), self.bundle, self.scratch / name, self.repository, root or self.repository
            )
        else:
            raise InputError(f"there is no interpreter at {python}")
        side.runs_pytest, side.env, side.inherited = self._runs_pytest, self.what.runner.env, self.inherited
        if self.git_root and root is None:
            own_code.use_working_tree(side, self.what.selections)
        self.callback(side.close)
        return side

    def _side_in_image(self, image: str, name: str, python: str | None, root: Path | None) -> Side:
        from bench_ci.execute.containers.access import Access, readable
        from bench_ci.execute.containers.image import Image

        repository, runner = self.repository, self.what.runner
        folders = [repository, *(folder for folder in self._folders if not folder.is_relative_to(repository))]
        if not self._has_own_code:
            # Built-in suites need nothing of the folder in which the command happens to run.
            repository, folders = self.scratch / "empty", []
            repository.mkdir(exist_ok=True)
        if self.what.device == "auto" and image in ("cpu", "cpu-models"):
            self.what.device = "cpu"  # to name that image is to choose, also beside a GPU
        env, device = self.inherited.passed(IN_CONTAINERS) | runner.env, self.what.device
        access = Access(
            self.scratch, readable(folders, self.what), env, device, runner.pin, runner.memory, runner.network
        )
        self.uses_image = True
        opened = Image(image, python, access, self.say)
        return Side(opened.python, self.bundle, self.scratch / name, repository, root or repository, opened)

    def relative(self, file: Path) -> str:
        return str(legible(str(file.relative_to(self.repository) if file.is_relative_to(self.repository) else file)))
