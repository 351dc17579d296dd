"""A repository that uses bench-ci, as GitHub would hand it to a job."""

import shutil

from github.local_api import REPOSITORY
from helpers import commit_all, git, write


class Consumer:
    def __init__(self, folder, github):
        self.folder, self.github = folder, github
        self.origin, self.checkout = folder / "origin", folder / "checkout"
        self.origin.mkdir()

    def commit(self, files):
        """None removes a file."""
        for name, text in files.items():
            (self.origin / name).unlink() if text is None else write(self.origin / name, text)
        return commit_all(self.origin)

    def check_out(self, ref):
        shutil.rmtree(self.checkout, ignore_errors=True)
        self.checkout.mkdir()
        git(self.checkout, "init", "-q")
        git(self.checkout, "remote", "add", "origin", self.origin.as_uri())
        # act copies no empty folder, and git needs `refs`.
        git(self.checkout, "fetch", "-q", "--depth=1", "origin", f"{ref}:refs/remotes/checked-out")
        git(self.checkout, "checkout", "-q", "--detach", "FETCH_HEAD")
        self.sha = git(self.checkout, "rev-parse", "HEAD").strip()

    def propose(self, files, source=REPOSITORY, **event):
        """Checks out the test merge of pull request 7, and gives its event, whose base main has left."""
        left_at = git(self.origin, "rev-parse", "main").strip()
        git(self.origin, "checkout", "-qB", "change", "main")
        head = self.commit(files)
        git(self.origin, "checkout", "-q", "main")
        self.base = self.commit({"NEWS": left_at})
        git(self.origin, "checkout", "-q", "--detach")
        git(self.origin, "merge", "-q", "--no-ff", "-m", "merge", "change")
        git(self.origin, "update-ref", "refs/pull/7/merge", "HEAD")
        git(self.origin, "checkout", "-q", "main")
        self.check_out("refs/pull/7/merge")
        pull = self.github.open_pull(7, head, source) | {"base": {"sha": left_at, "ref": "main"}}
        return {"action": "synchronize", "number": 7, "pull_request": pull} | event
