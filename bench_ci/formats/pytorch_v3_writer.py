"""PyTorch's v3 benchmark records, written. Units, directions and failures go in `metric.extra_info`."""

import json
from typing import Any

from bench_ci.formats.collect import given
from bench_ci.formats.lines import Line, lines
from bench_ci.model.results import Results

OUR_NAME = "bench-ci"


def write(all_results: list[Results]) -> str:
    # One array on one line suits the readers of whole files and of JSON lines alike.
    return json.dumps([_job(line.results) | _record(line) for line in lines(all_results)], allow_nan=False) + "\n"


def _job(results: Results) -> dict[str, Any]:
    """What is unknown is left out, so that PyTorch's upload action can fill it in."""
    job, device = results.job, results.device
    processor = {"cpu_info" if device.kind == "cpu" else "gpu_info": device.name}
    fields = {
        "timestamp": int(results.timestamp.timestamp()) if results.timestamp else None,
        "schema_version": "v3",
        "name": job.name,
        "repo": job.repository,
        "head_branch": f"refs/pull/{job.pull_request}/merge" if job.pull_request else results.revision.branch,
        "head_sha": results.revision.commit,
        "workflow_id": int(job.run) if job.run.isdecimal() and len(job.run) < 19 else None,
        "run_attempt": job.attempt if job.run else None,
        "runners": [{"name": device.kind, "type": device.arch, **processor}] if device.kind else None,
    }
    return {name: value for name, value in fields.items() if value}


def _record(line: Line) -> dict[str, Any]:
    result, device, settings = line.result, line.results.device, line.result.case.chosen
    # Other tools' cases need not have these settings, and then their defaults would be a guess.
    defaults = {} if line.results.imported_from else {"mode": "inference", "backend": "eager"}
    named = defaults | {name: settings.pop(name) for name in ("mode", "dtype", "backend") if settings.get(name)}
    backend = given({"backend": named.pop("backend", "")})
    where = given({"device": device.kind or ("" if device.arch else device.name), "arch": device.arch})
    return {
        "benchmark": {"name": OUR_NAME, **named, "extra_info": where},
        "model": {"name": result.case.benchmark, **backend, "extra_info": settings},
        "metric": _metric(line),
    }


def _metric(line: Line) -> dict[str, Any]:
    notes = {"better": line.better or "", "status": line.status, "reason": line.reason}
    return {
        "name": line.metric,
        # PyTorch's dashboard averages a list, which would give another figure than our median of the rounds.
        "benchmark_values": [] if line.value is None else [line.value],
        **({} if line.target is None else {"target_value": line.target}),
        "extra_info": {"unit": line.unit} | given(notes | {"known_failure": line.result.known_failure}) | line.marks,
    }
