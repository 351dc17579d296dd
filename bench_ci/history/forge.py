"""Addresses of commits on the site that hosts the repository."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from bench_ci.model.timeline import Timeline
from bench_ci.util.commits import is_commit
from bench_ci.util.errors import BenchError
from bench_ci.util.git import git_text, run_git

_REMOTE = re.compile(
    r"(?:(?P<web>https?)://|ssh://|git://)?(?:[^/]*@)?(?P<host>[\w-]+(?:\.[\w-]+)+)(?P<port>:\d+(?=/))?[:/]"
    r"(?P<path>[\w.~-]+(?:/[\w.~-]+?)+?)(?:\.git)?/?",
    re.ASCII,
)


@dataclass(frozen=True)
class Forge:
    url: str = ""
    """The repository's page. Without one, every address is empty."""

    @classmethod
    def of_remote(cls, remote: str) -> "Forge":
        """Only the host and the path are kept, since a remote may hold a token."""
        if not (found := _REMOTE.fullmatch(remote)):
            return cls()
        port = found["port"] if found["web"] and found["port"] else ""
        return cls(f"{found['web'] or 'https'}://{found['host']}{port}/{found['path']}")

    def commit(self, name: str) -> str:
        return self._address("commit/{}", "-/commit/{}", "commits/{}", name)

    def range(self, good: str, bad: str) -> str:
        forms = "compare/{}...{}", "-/compare/{}...{}", "branches/compare/{1}%0D{0}"
        return self._address(*forms, good, bad) if good != bad else ""

    def _address(self, usual: str, gitlab: str, bitbucket: str, *commits: str) -> str:
        if not self.url or not all(map(is_commit, commits)):
            return ""
        host = urlsplit(self.url).netloc
        form = gitlab if "gitlab" in host else bitbucket if host == "bitbucket.org" else usual
        return f"{self.url}/{form.format(*commits)}"


def find_forge(timelines: list[Timeline], folder: Path) -> Forge:
    """The folder's `origin`, if it is a clone of what was measured. Otherwise the repository of the newest CI job."""
    points = sorted((point for one in timelines for point in one.points), key=lambda point: point.seconds)
    commits = "".join(f"{name}\n" for name in dict.fromkeys(one.commit for one in points) if is_commit(name))
    with suppress(BenchError):
        forge = Forge.of_remote(git_text(folder, "config", "remote.origin.url") if commits else "")
        # A partial clone would otherwise ask its remote for each commit that it lacks.
        env = {**os.environ, "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        if forge.url and b" commit " in run_git(folder, "cat-file", "--batch-check", stdin=commits.encode(), env=env):
            return forge
    repository = next((point.repository for point in reversed(points) if point.repository), "")
    server = os.environ.get("GITHUB_SERVER_URL") or "https://github.com"
    return Forge.of_remote(f"{server}/{repository}") if repository else Forge()
