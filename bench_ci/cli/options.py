"""The flags that several commands share, and those of every command that takes WHAT."""

import functools
import glob
import inspect
import math
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from bench_ci.cli.output import start_junit
from bench_ci.model.command import flag
from bench_ci.model.places import DEFAULT_TARGETS
from bench_ci.util.errors import InputError, suggestion

if TYPE_CHECKING:
    from bench_ci.measure.request import Request

Result = TypeVar("Result")
_WHAT_HELP = "Matrices, Python files, folders, or the names of built-in suites and matrices."
STORE_HELP = "A folder, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, git:BRANCH (on origin) or git+URL#BRANCH."
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, and all else on standard error.")]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on an inconclusive verdict too.")]
AllCases = Annotated[bool, typer.Option("--all-cases", help="Also list a comparison's cases that did not change.")]
Junit = Annotated[
    Path | None, typer.Option(metavar="FILE", callback=start_junit, help="Also write the verdicts as JUnit XML.")
]
Accept = Annotated[
    list[str] | None,
    typer.Option(metavar="CASE", help="Let this case or benchmark pass though it is regressed or incomparable."),
]
Targets = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help=f"A targets file or folder; by default the matrix's, or {DEFAULT_TARGETS}."),
]


def complete_what(incomplete: str) -> list[str]:
    """None where a file's name begins so too, since a shell turns to files only when it is offered nothing."""
    if glob.glob(f"{glob.escape(incomplete)}*"):  # noqa: PTH207 - pathlib's refuses an absolute pattern
        return []
    from bench_ci.plan.what import built_in_names

    return built_in_names()


def _text(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def build_request(
    what: Annotated[list[str], typer.Argument(metavar="WHAT...", help=_WHAT_HELP, autocompletion=complete_what)],
    keywords: Annotated[list[str] | None, _text("TEXT", "Only cases whose id contains this.", "-k")] = None,
    case: Annotated[
        list[str] | None, _text("ID", "Only the case with exactly this id, or a report's @HASH,...")
    ] = None,
    device: Annotated[
        str | None, _text("KIND", "cpu, cuda, rocm, xpu or tpu. By default the runner's, or a GPU if present.")
    ] = None,
    backend: Annotated[
        list[str] | None, _text("NAME", "eager, xla-lazy, tpu-eager, or a backend of torch.compile.")
    ] = None,
    dtype: Annotated[list[str] | None, _text("NAME", "float32, bfloat16, float16, float64, amp or int8.")] = None,
    mode: Annotated[list[str] | None, _text("NAME", "inference, backward or training.")] = None,
    size: Annotated[list[str] | None, _text("NAME", "small or full.")] = None,
    batch_size: Annotated[list[str] | None, _text("N", "Given to benchmarks as ctx.batch_size.")] = None,
    threads: Annotated[list[str] | None, _text("N", "A number, or all: one for each physical core.")] = None,
    ranks: Annotated[list[str] | None, _text("N", "Processes, for the benchmarks that declare ranks.")] = None,
    shapes: Annotated[list[str] | None, _text("NAME", "static or dynamic.")] = None,
    wrapper: Annotated[list[str] | None, _text("NAME", "Inductor's wrapper: default or cpp.")] = None,
    compile_cache: Annotated[list[str] | None, _text("NAME", "Time compilation with a cold or warm cache.")] = None,
    allocator: Annotated[list[str] | None, _text("NAME", "default, jemalloc or tcmalloc.")] = None,
    freezing: Annotated[bool, typer.Option("--freezing", help="Let Inductor treat weights as constants.")] = False,
    channels_last: Annotated[
        bool, typer.Option("--channels-last", help="Give 4-D tensors that memory format.")
    ] = False,
    tf32: Annotated[bool, typer.Option("--tf32", help="Allow TF32 for float32 products.")] = False,
    cuda_graphs: Annotated[bool, typer.Option("--cuda-graphs", help="Replay calls as CUDA graphs.")] = False,
    cold_cache: Annotated[bool, typer.Option("--cold-cache", help="Clear the data caches before each call.")] = False,
    param: Annotated[list[str] | None, _text("NAME=VALUE", "Use this value for a benchmark's parameter.")] = None,
    pytest_args: Annotated[list[str] | None, _text("WORDS", "Further arguments of pytest, for its files.")] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Keep to one NUMA node's physical cores and memory.")] = False,
    no_accuracy: Annotated[bool, typer.Option("--no-accuracy", help="Leave outputs unchecked, and say so.")] = False,
    timeout: Annotated[str | None, _text("TIME", "The limit for a case in one round; 10m by default.")] = None,
    python: Annotated[str | None, _text("PATH", "The interpreter to measure with, if not ours or the image's.")] = None,
    image: Annotated[
        str | None, _text("NAME", "Measure in a Docker image: ours (such as cpu), yours, or none.")
    ] = None,
    setup: Annotated[str | None, _text("CMD", "Builds the code first, into an environment of its own.")] = None,
    pass_env: Annotated[
        list[str] | None, _text("NAME", "A further environment variable, or a glob, for benchmarks and set-up.")
    ] = None,
    runner: Annotated[str | None, _text("NAME", "Which of the matrix's runners this machine is.")] = None,
    shard: Annotated[str, _text("I/N", "Run one of N shares of the cases, counted from 1.")] = "1/1",
    history: Annotated[str | None, _text("SOURCE", "Earlier results, whose durations balance the shards.")] = None,
    plan: Annotated[Path | None, _text("FILE", "Take labels and durations from what `plan --json` printed.")] = None,
) -> "Request":
    given = dict(locals())
    from bench_ci.measure.request import Request
    from bench_ci.model.case import Settings
    from bench_ci.model.units import parse_duration
    from bench_ci.plan.shards import parse_shard
    from bench_ci.protocol import DEVICE_KINDS

    if device not in (None, *DEVICE_KINDS):
        raise InputError(f"--device: unknown value '{device}'; {suggestion(device, DEVICE_KINDS)}")
    axes = {}
    for name in filter(given.get, Settings.model_fields):
        values = [True] if given[name] is True else [part.strip() for text in given[name] for part in text.split(",")]
        axes[name] = [getattr(Settings.checked({name: value}, flag(name)), name) for value in values]
    params: dict[str, list[Any]] = {}
    for assignment in param or []:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--param takes NAME=VALUE, not '{assignment}'")
        params.setdefault(name, []).append(_scalar(value))
    if plan and history is not None:
        raise InputError("a plan has its own durations; give --history to `bench-ci plan` instead")
    return Request(
        what=what,
        python=python,
        device=device,
        runner=runner,
        keywords=keywords or [],
        case_ids=case or [],
        axes=axes,
        params=params,
        pytest_args=[word for text in pytest_args or [] for word in _words(text)],
        shard=parse_shard(shard),
        plan=plan,
        history=history,
        timeout=parse_duration(timeout) if timeout else None,
        pin=pin,
        accuracy=not no_accuracy,
        setup=setup,
        image=image,
        pass_env=_names(pass_env or []),
    )


def _names(given: list[str]) -> list[str]:
    from bench_ci.plan.matrix import names_to_pass

    try:
        return names_to_pass([name.strip() for text in given for name in text.split(",")])
    except ValueError as error:
        raise InputError(f"--pass-env: {error}") from error


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"--pytest-args is split into words as by a shell, and has a fault: {error}") from error


def _scalar(text: str) -> bool | int | float | str:
    for number in (int, float):
        if text.lstrip("-")[:1].isdigit():
            try:
                return value if abs(value := number(text)) != math.inf else text
            except ValueError:
                continue
    return {"true": True, "false": False}.get(text.lower(), text)


def parse_request(words: list[str]) -> "Request":
    """For the action, whose `args` are these flags."""
    parser = typer.Typer(add_completion=False)
    parser.command(add_help_option=False)(takes_what(lambda request: request))
    try:
        request: Request = typer.main.get_command(parser).main(words, "bench-ci", standalone_mode=False)
    except Exception as error:
        # Typer's releases differ in where their usage errors come from.
        if not (said := getattr(error, "format_message", None)):
            raise
        raise InputError(f"`args`: {said()}") from error
    return request


def takes_what(command: Callable[..., Result]) -> Callable[..., Result]:
    """Gives a command the options above, gathered into its first parameter."""
    shared = inspect.signature(build_request).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def gathered(**options: Any) -> Result:
        return command(build_request(**{name: options.pop(name) for name in shared}), **options)

    what, *flags = shared.values()
    parameters = [what, *own, *flags]
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered
