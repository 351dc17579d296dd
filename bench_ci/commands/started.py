"""A file that says that a run has begun, so that one which dies early does not leave `gate` the run before it."""

import contextlib
import uuid
from datetime import datetime, timezone
from pathlib import Path

from bench_ci.model.places import DEFAULT_RESULTS
from bench_ci.util.digest import digest

_TIME = "%Y%m%d-%H%M%S-%f"
_ours: list[Path] = []


def mark_start(folder: Path, store: str) -> None:
    """Raises OSError for a folder that cannot be written."""
    if any(folder.glob("results-*.json")):
        _ours.append(folder / f"started-{datetime.now(timezone.utc):{_TIME}}-{uuid.uuid4().hex[:6]}.txt")
        _ours[-1].write_text(digest(store))  # its address may hold a password


def has_results() -> None:
    """From here on, the run's own results say whether it finished."""
    while _ours:
        with contextlib.suppress(OSError):
            _ours.pop().unlink()


def last_start_without_results(source: str, is_store: bool) -> datetime | None:
    """Of the runs that were to write to a folder; or to a store, from the default folder."""
    times = []
    for file in (DEFAULT_RESULTS if is_store else Path(source)).rglob("started-*.txt"):
        with contextlib.suppress(OSError, ValueError):
            if not is_store or file.read_text() == digest(source):
                stamp = file.stem.removeprefix("started-").rpartition("-")[0]
                times.append(datetime.strptime(stamp, _TIME).replace(tzinfo=timezone.utc))
    return max(times, default=None)
