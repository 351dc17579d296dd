"""The results of a run as they stand before anything is measured."""

from bench_ci.execute import provenance
from bench_ci.execute.workspace import Workspace
from bench_ci.measure.launcher import Launcher
from bench_ci.measure.selecting import CaseSet
from bench_ci.model.case import Case
from bench_ci.model.command import Command
from bench_ci.model.device import Device
from bench_ci.model.results import CaseResult, Results, Revision
from bench_ci.plan.cases import Planned
from bench_ci.plan.what import suite_of
from bench_ci.protocol import Description
from bench_ci.util.digest import digest
from bench_ci.util.secrets import HIDDEN, is_secret


def new_results(workspace: Workspace, chosen: CaseSet, described: Description, revision: Revision) -> Results:
    """They hold the plan, and the cases that are settled without running."""
    broken = [
        CaseResult(
            case=Case(benchmark=workspace.relative(file)),
            status="error",
            reason=f"cannot be imported: {failure.reason}",
            log=failure.log,
        )
        for file, failure in chosen.found.unreadable.items()
    ]
    skipped = [CaseResult(case=one.case, status="skipped", reason=one.skip) for one in chosen.cases if one.skip]
    return Results(
        device=Device(**described.device),
        revision=provenance.with_branch(revision),
        job=provenance.current_job(),
        shard=chosen.shard,
        software=described.software,
        machine=described.machine,
        loosened=chosen.review.policy_changes,
        redefined=chosen.review.redefined,
        notes=chosen.notes,
        finished=False,
        planned=[*(one.case for one in chosen.cases), *(one.case for one in broken)],
        reruns={one.case.id: str(Command("list", (one.case.benchmark,))) for one in broken},
        suites={one.case.benchmark: name for one in chosen.cases if (name := suite_of(one.benchmark.file))},
        cases=[*broken, *skipped],
    )


def new_case_result(planned: Planned, launcher: Launcher, timer: int) -> CaseResult:
    launch, machines = launcher.launch(planned), launcher.machines(planned)

    def timed_by(definition: str) -> str:
        """Numbers from another timer, or from ranks on another number of machines, belong to another series."""
        definition = definition if machines == 1 else digest(definition, f"{machines} machines")
        return definition if timer == 1 else digest(definition, f"timer {timer}")

    options = planned.recorded_options
    if "env" in options:
        options["env"] = {name: HIDDEN if is_secret(name) else value for name, value in options["env"].items()}
    return CaseResult(
        case=planned.case,
        definition=timed_by(planned.definition),
        former_definition=timed_by(planned.former_definition),
        options=options,
        thresholds=planned.thresholds,
        state={
            "threads": len(launch.cpus_of(0)),
            "cpus": [*launch.cores.cpus],
            "memory_node": launch.cores.memory_node,
        },
        known_failure=planned.options.known_failure or "",
    )
