"""What a shell offers for an argument. Typer itself completes commands and flags."""

import glob


def complete_what(incomplete: str) -> list[str]:
    """None where a file's name begins so too, since a shell turns to files only when it is offered nothing."""
    if glob.glob(f"{glob.escape(incomplete)}*"):  # noqa: PTH207 - pathlib's refuses an absolute pattern
        return []
    from bench_ci.plan.what import built_in_names

    return built_in_names()
