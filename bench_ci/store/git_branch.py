"""A store on a branch of a git repository. All work happens in a scratch repository, never in the user's."""

import os
import random
import subprocess
import time
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from bench_ci.store.layout import MARKER
from bench_ci.store.objects import Answer, Objects, request
from bench_ci.util.errors import InputError, ServiceError
from bench_ci.util.git import GitError, git_text, run_git
from bench_ci.util.scratch import require_room, scratch_folder
from bench_ci.util.secrets import redact

RACES = 60
"""Each lost race is another writer's success, so at least this many can upload at once."""

_TIP = "refs/heads/tip"
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--filter=blob:none")
_SIGN_IN_SETTINGS = ("http.", "credential.", "url.", "core.sshcommand")


class GitBranch(Objects):
    """Fetches the names of all files, and the content of those that are read."""

    errors = (GitError,)
    holds_parquet = False
    requests_at_once = 1
    tries = 4

    def __init__(self, url: str) -> None:
        self.url = url
        remote, self.ref = _parse(url)
        self.env = _scratch_environment(remote)
        self._opened = ExitStack()
        self.scratch = self._opened.enter_context(scratch_folder())
        self.reader: subprocess.Popen[bytes] | None = None
        self.fetched: set[bytes] = set()
        try:
            self._git("init", "--quiet", "--bare", "--template=")
            self._fetch()
        except BaseException:
            self.close()
            raise

    def keys(self, prefix: str, deep: bool = True) -> list[str]:
        # "0" follows "/", so the keys of a folder lie between the two.
        found = self.names[bisect_left(self.names, prefix) : bisect_left(self.names, f"{prefix[:-1]}0")]
        if deep:
            return found
        return list({key[:end] for key in found if (end := key.find("/", len(prefix)) + 1)})

    def prefetch(self, keys: Iterable[str]) -> None:
        if absent := {self.blobs[key] for key in keys if key in self.blobs} - self.fetched:
            self._ask_remote("", *_FETCH, "--stdin", "store", stdin=b"\n".join(absent))
            self.fetched |= absent

    def read(self, key: str) -> bytes | None:
        if key in self.staged or key not in self.blobs:
            return self.staged.get(key)
        self.prefetch([key])
        if self.reader is None:
            command = ["git", "-C", str(self.scratch), "cat-file", "--batch=%(objectsize)"]
            self.reader = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self.env)
        assert self.reader.stdin and self.reader.stdout
        self.reader.stdin.write(self.blobs[key] + b"\n")
        self.reader.stdin.flush()
        size = self.reader.stdout.readline().strip()
        if not size.isdigit():
            raise self.failure("read", key, "git does not have its content")
        return self.reader.stdout.read(int(size) + 1)[:-1]

    def create(self, key: str, data: bytes, overwrite: bool = False) -> bool:
        if key not in self.blobs and key not in self.staged:
            insort(self.names, key)
        elif not overwrite:
            return False
        self.staged[key] = data
        return True

    def publish(self, write: Callable[[], Answer]) -> Answer:
        """One commit and a plain push, which git refuses if the branch has moved: that is the conditional write."""
        refusals = 0
        for race in range(RACES):
            answer = write()
            if not self.staged:
                return answer
            parent = self.tip
            self._commit()
            try:
                self._git("push", "--quiet", "--no-verify", "store", f"{_TIP}:{self.ref}")
            except GitError as error:
                time.sleep(random.uniform(0.1, min(0.3 * 2**race, 3)))
                self._fetch()
                refusals += self.tip == parent
                if refusals == self.tries:
                    raise self.failure("push to", "", f"{error}; gave up after {self.tries} tries") from error
            else:
                self._fetch()
                return answer
        raise self.failure("push to", "", f"other writers came first {RACES} times")

    def close(self) -> None:
        if self.reader:
            self.reader.communicate()
        self._opened.close()

    def may_pass(self, error: BaseException) -> bool:
        return isinstance(error, GitError)

    def address(self, key: str) -> str:
        return redact(f"{self.url}:{key}" if key else self.url)

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        try:
            return run_git(self.scratch, *arguments, stdin=stdin, env=self.env)
        except GitError:
            require_room(self.scratch, "")  # git's own words may be about the remote's disk
            raise

    @request("read")
    def _ask_remote(self, key: str, *arguments: str, stdin: bytes = b"") -> bytes:
        return self._git(*arguments, stdin=stdin)

    def _fetch(self) -> None:
        """Replaces all that we know with the remote's present state."""
        self.tip = ""
        self.blobs: dict[str, bytes] = {}
        self.staged: dict[str, bytes] = {}
        # A failed fetch does not tell a missing branch from a refusal. A listing that succeeds does.
        if os.fsencode(self.ref) in self._ask_remote("", "ls-remote", "store", self.ref).split():
            self._ask_remote("", *_FETCH, "--depth=1", "store", f"+{self.ref}:{_TIP}")
            self.tip = self._git("rev-parse", _TIP).decode().strip()
            for line in self._git("ls-tree", "-r", "-z", _TIP).split(b"\0")[:-1]:
                details, _, path = line.partition(b"\t")
                self.blobs[os.fsdecode(path)] = details.split()[2]
        self.names: list[str] = sorted(self.blobs)
        if self.blobs and MARKER not in self.blobs:
            raise InputError(f"{self.address('')} is a branch that holds other files; give the store one of its own")

    def _commit(self) -> None:
        def sized(data: bytes) -> bytes:
            return b"data %d\n%s\n" % (len(data), data)

        stream = [
            f"reset {_TIP}\ncommit {_TIP}\ncommitter bench-ci <bench-ci@invalid> {int(time.time())} +0000\n".encode(),
            sized(b"Add benchmark results\n"),
            f"from {self.tip}\n".encode() if self.tip else b"",
            *(f"M 100644 inline {key}\n".encode() + sized(data) for key, data in self.staged.items()),
        ]
        try:
            self._git("fast-import", "--quiet", "--force", stdin=b"".join(stream))
        except ServiceError as error:
            raise self.failure("prepare a commit for", "", error) from error


def _parse(url: str) -> tuple[str, str]:
    """The remote and the branch's full name."""
    on_origin = url.startswith("git:")
    remote, _, branch = ("origin", "", url[4:]) if on_origin else url[4:].rpartition("#")
    try:
        run_git(Path(), "check-ref-format", f"refs/heads/{branch}")
    except GitError:
        remote = ""
    if not remote:
        raise InputError(f"'{redact(url)}' does not name a git branch; write it like git:BRANCH or git+URL#BRANCH")
    base = Path()
    if on_origin:
        try:
            remote = git_text(base, "remote", "get-url", "origin")
            base = Path(git_text(base, "rev-parse", "--show-cdup"))
        except GitError as error:
            raise InputError(
                f"{url} is a branch of this clone's origin, and there is none here ({error}); "
                f"name the repository, as in git+URL#{branch}"
            ) from error
    is_path = ":" not in remote.partition("/")[0]
    return str((base / remote).absolute()) if is_path else remote, f"refs/heads/{branch}"


def _scratch_environment(remote: str) -> dict[str, str]:
    """Ours, less what points git at the user's repository, plus the remote and how that repository signs in."""
    local = set(git_text(Path(), "rev-parse", "--local-env-vars").split())
    env = {name: value for name, value in os.environ.items() if name not in local or name.startswith("GIT_CONFIG_")}
    # Told that we have the commit, the remote would take it that we have its files too.
    settings = [f"remote.store.url\n{remote}", "fetch.negotiationAlgorithm\nnoop", "protocol.version\n2"]
    if remote.startswith(("/", "file://")):
        settings.append("remote.store.uploadpack\ngit -c uploadpack.allowFilter=true upload-pack")
    with suppress(GitError):  # We may not be in a repository.
        own = git_text(Path(), "config", "--local", "--includes", "--list", "-z").split("\0")
        settings += [setting for setting in own if setting.startswith(_SIGN_IN_SETTINGS)]
    # actions/checkout keeps its token there. The environment, unlike a command line, is hidden from other users.
    for number, setting in enumerate(settings, int(env.get("GIT_CONFIG_COUNT") or 0)):
        name, has_value, value = setting.partition("\n")
        env[f"GIT_CONFIG_KEY_{number}"], env[f"GIT_CONFIG_VALUE_{number}"] = name, value if has_value else "true"
        env["GIT_CONFIG_COUNT"] = str(number + 1)
    return env
