"""Results in another tool's format."""

from pathlib import Path

from bench_ci.formats.registry import WRITERS
from bench_ci.store.sources import load_sources
from bench_ci.util.errors import InputError, refusal, suggestion
from bench_ci.util.files import write_atomically


def export(sources: list[str], format_name: str, out: Path | None) -> bytes:
    """Also writes them to `out`, if that is given."""
    write = WRITERS.get(format_name.lower())
    if write is None:
        raise InputError(f"cannot write the format '{format_name}'; {suggestion(format_name, WRITERS)}")
    all_results = load_sources(sources)
    if not any(results.cases or results.planned for results in all_results):
        raise InputError(f"there are no results in {', '.join(sources)}")
    data = write(all_results).encode()
    if out:
        _save(out, data)
    return data


def _save(out: Path, data: bytes) -> None:
    try:
        # Renaming a file over a link, a pipe or /dev/null would replace it.
        if out.is_symlink() or (out.exists() and not out.is_file()):
            out.write_bytes(data)
        else:
            write_atomically(out, data)
    except OSError as error:
        raise refusal(f"cannot write {out}", error) from error
