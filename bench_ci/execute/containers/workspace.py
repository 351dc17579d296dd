"""Sets up a side in an image, and chooses the folders that its containers see."""

from pathlib import Path
from typing import TYPE_CHECKING

from bench_ci.execute.containers.access import Access
from bench_ci.execute.containers.image import Image
from bench_ci.execute.side import Side
from bench_ci.plan.what import What
from bench_ci.util.errors import InputError

if TYPE_CHECKING:
    from bench_ci.measure.context import RunContext


def side_in_image(bench: "RunContext", image: str, name: str, python: str | None, root: Path | None) -> Side:
    own = [one.path if one.path.is_dir() else one.path.parent for one in bench.what.selections if not one.built_in]
    own_backend = any(":" in str(backend) for backend in bench.request.axes.get("backend", []))
    if own or own_backend or bench.git_root or bench.setups:
        repository = bench.repository
        folders = [repository, *(folder for folder in own if not folder.is_relative_to(repository))]
    else:
        # Built-in suites need nothing of the folder in which the command happens to run.
        repository, folders = bench.scratch / "empty", []
        repository.mkdir(exist_ok=True)
    memory = bench.what.runner.memory if bench.what.runner else None
    access = Access(bench.scratch, _readable(folders, bench.what), bench.env, bench.device, bench.pin, memory)
    opened = Image(image, python, access, bench.say)
    return Side(opened.python, bench.bundle, bench.scratch / name, repository, root or repository, opened)


def _readable(folders: list[Path], what: What) -> list[Path]:
    for folder in folders:
        if Path.home().resolve().is_relative_to(folder):
            raise InputError(
                f"a container would be given {folder}, and with it the credentials in your home folder; "
                "keep the benchmarks in a folder of their own, and run from there"
            )
    for path in what.mounts:
        if not path.exists():
            raise InputError(f"the runner '{what.runner_name}' mounts {path}, which does not exist on this machine")
    return [*folders, *what.mounts]
