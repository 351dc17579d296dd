"""The variables of a step: those that git and the stores need."""

import base64
import json
import os
import tempfile
from pathlib import Path

from bench_ci.execute.repository import ask
from bench_ci.util.errors import InputError

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def trust_workspace() -> None:
    """In a `container:` job the checkout belongs to another user, and git refuses to read it."""
    workspace = os.environ.get("GITHUB_WORKSPACE")
    if not workspace or ask(Path(workspace), "rev-parse", "--git-dir"):
        return
    # Before 2.38, git takes this setting only from the system's or the user's file.
    xdg = f"{os.environ.get('XDG_CONFIG_HOME') or _home('.config')}/git/config"
    own = [os.environ["GIT_CONFIG_GLOBAL"]] if os.environ.get("GIT_CONFIG_GLOBAL") else [xdg, _home(".gitconfig")]
    settings = [*(("include", "path", path) for path in own), ("safe", "directory", workspace)]
    text = "".join(f"[{part}]\n{key} = {json.dumps(value, ensure_ascii=False)}\n" for part, key, value in settings)
    with tempfile.NamedTemporaryFile(
        prefix="bench-ci-", dir=os.environ.get("RUNNER_TEMP") or None, delete=False
    ) as file:
        file.write(os.fsencode(text))
    os.environ["GIT_CONFIG_GLOBAL"] = file.name


def _home(name: str) -> str:
    return f"{os.environ.get('HOME', '')}/{name}"


def keep_lfs_pointers() -> None:
    """Where the checkout has only pointers, so have the copies of other commits: no token is left to fetch more."""
    names = ask(Path(), "ls-files", "-z", ":(top,attr:filter=lfs)").split("\0")
    files = [file for file in map(Path, filter(None, names)) if file.is_file() and file.stat().st_size]
    if files and all(file.stat().st_size < 1024 and file.read_bytes().startswith(_LFS_POINTER) for file in files):
        os.environ["GIT_LFS_SKIP_SMUDGE"] = "1"


def sign_git_in(token: str) -> None:
    """For this process only, and only where the checkout has not kept credentials of its own."""
    server = f"{os.environ.get('GITHUB_SERVER_URL') or 'https://github.com'}/"
    if token and not ask(Path(), "config", "--get-urlmatch", "http.extraheader", server):
        basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        _configure_git(f"http.{server}.extraheader", f"Authorization: Basic {basic}")


def sign_in_to_s3(endpoint: str, region: str, key_id: str, secret: str) -> None:
    """What is not given stays as it is: a role's sign-in, or a runner's own settings."""
    if bool(key_id) != bool(secret):
        raise InputError("the secrets `s3-access-key-id` and `s3-secret-access-key` go together, and one is empty")
    if key_id:
        os.environ.update(AWS_ACCESS_KEY_ID=key_id, AWS_SECRET_ACCESS_KEY=secret)
        os.environ.pop("AWS_SESSION_TOKEN", None)
    given = {"AWS_ENDPOINT_URL_S3": endpoint, "AWS_DEFAULT_REGION": region}
    os.environ.update({name: value for name, value in given.items() if value})


def _configure_git(name: str, value: str) -> None:
    count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    os.environ.update({f"GIT_CONFIG_KEY_{count}": name, f"GIT_CONFIG_VALUE_{count}": value})
    os.environ["GIT_CONFIG_COUNT"] = str(count + 1)
