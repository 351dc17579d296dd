import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from store.samples import commit, git, run

from bench_ci.store import git_branch
from bench_ci.store.reading import read_store
from bench_ci.store.writing import upload
from bench_ci.util.errors import InputError, ServiceError


@pytest.fixture
def origin(clone, tmp_path, monkeypatch):
    git(tmp_path, "init", "--bare", "origin.git")
    git(clone, "remote", "add", "origin", "../origin.git")
    (clone / "src").mkdir()
    (clone / "src" / "model.py").write_text("committed")
    git(clone, "add", ".")
    commit(clone)
    git(clone, "push", "origin", "main")
    monkeypatch.chdir(clone / "src")
    monkeypatch.setattr(git_branch.GitBranch, "tries", 2)
    return tmp_path / "origin.git"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_checkout_is_untouched_even_from_inside_a_hook(origin, clone, monkeypatch):
    (clone / "staged.py").write_text("staged")
    git(clone, "add", "staged.py")
    before, runs = contents(clone), [run(0), run(1)]
    upload(runs[:1], "git:bench-results")
    with monkeypatch.context() as hook:
        for name, path in {"GIT_DIR": ".git", "GIT_INDEX_FILE": ".git/index", "GIT_WORK_TREE": ""}.items():
            hook.setenv(name, str(clone / path))
        upload(runs, "git:bench-results")
    upload(runs, "git:bench-results")
    assert read_store(f"git+{origin}#bench-results") == (runs, [])
    assert contents(clone) == before
    assert git(origin, "rev-list", "--count", "bench-results") == "2"


def test_a_branch_of_code_is_not_written_to(origin, clone):
    with pytest.raises(InputError, match="holds other files"):
        upload([run()], "git:main")
    assert git(origin, "rev-parse", "main") == git(clone, "rev-parse", "main")


def test_a_refused_push_gives_the_reason(origin):
    hook = origin / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho the branch is protected\nexit 1\n")
    hook.chmod(0o755)
    with pytest.raises(ServiceError, match=r"the branch is protected.*gave up after 2 tries"):
        upload([run()], "git:bench-results")


def test_a_missing_branch_is_an_empty_history_and_a_missing_repository_is_not(origin):
    assert read_store("git:bench-results") == ([], [])
    with pytest.raises(ServiceError, match="does not appear to be a git repository"):
        read_store(f"git+{origin}-typo#bench-results")


@pytest.mark.parametrize(("protocol", "filters"), [(2, "true"), (2, "false"), (0, "false")])
def test_a_server_need_not_offer_partial_clones(origin, monkeypatch, protocol, filters):
    # In the place of ssh, a shell runs the server's command here.
    monkeypatch.setenv("GIT_SSH_COMMAND", f"""sh -c 'GIT_PROTOCOL=version={protocol} sh -c "$2"' ssh""")
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    git(origin, "config", "uploadpack.allowFilter", filters)
    url, runs = f"git+localhost:{origin}#bench-results", [run(0), run(1)]
    for results in runs:
        upload([results], url)
    assert read_store(url) == (runs, [])


def test_the_clones_sign_in_is_used_and_a_refusal_shows_no_secret(origin, clone):
    headers = []

    class Refuse(BaseHTTPRequestHandler):
        def do_GET(self):
            headers.append(self.headers["Authorization"])
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        git(clone, "config", f"http.http://{host}/.extraheader", "Authorization: basic from-checkout")
        with pytest.raises(ServiceError, match="403") as refusal:
            read_store(f"git+http://user:hunter2@{host}/repo.git#bench-results")
        server.shutdown()
    assert set(headers) == {"basic from-checkout"}
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("url", ["git:", "git:two..dots", "git+file:///repo.git", "git+#branch"])
def test_a_url_without_a_branch_is_explained(url):
    with pytest.raises(InputError, match="write it like git:BRANCH"):
        upload([run()], url)


def test_a_clone_without_an_origin_is_explained(clone, monkeypatch):
    monkeypatch.chdir(clone)
    with pytest.raises(InputError, match=r"git\+URL#bench-results"):
        upload([run()], "git:bench-results")
