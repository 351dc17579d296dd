"""Commits' names, which in an imported file can be any text."""

import re


def is_commit(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{7,64}", name))


def short(commit: str) -> str:
    """A hash as people quote it. Any other name stays whole."""
    return commit[:10] if re.fullmatch(r"[0-9a-f]{40,64}", commit) else commit
