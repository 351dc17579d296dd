"""A store must outlast the job that writes to it."""

import os
import re
from pathlib import Path


def why_store_is_lost(store: str) -> str:
    """Empty for one that may last."""
    path = store.removeprefix("file://")
    if not path or re.match(r"[\w+.-]{2,}:|git[+@]", path):
        return ""
    workspace = os.environ.get("GITHUB_WORKSPACE") or Path.cwd()
    if not path.startswith(("/", "~/")) or Path(path).is_relative_to(workspace):
        where = "in the checkout, which the next checkout clears"
    elif os.environ.get("RUNNER_ENVIRONMENT") == "github-hosted":
        where = "on a hosted runner, which is thrown away after the job"
    else:
        return ""
    return f"the store '{store}' is a folder {where}; for a branch write git:BRANCH, or give a bucket"
