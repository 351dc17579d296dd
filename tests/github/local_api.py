"""The part of GitHub's REST API that we use, on loopback. `description.py` holds its traffic against the real one's."""

import hashlib
import io
import json
import re
import threading
import time
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from github.local_issues import LocalIssues

REPOSITORY = "acme/kernels"
PREFIX = "/api/v3"  # as on Enterprise Server, so that a client which drops the path is caught
WRITER, READER, PERSON = "writer-token", "reader-token", "person-token"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
RATE_LIMIT = 1000  # for a repository's workflows in an hour, which no test lasts


@dataclass
class Exchange:
    method: str
    path: str
    query: dict
    headers: dict
    body: object
    status: int = 0
    answer: object = None
    counted: bool = True
    """Toward the rate limit, as all are but those answered by 304."""


@dataclass
class Fault:
    """Answers the next request that matches, in place of the real answer or `after` the request has taken effect."""

    method: str
    status: int
    headers: dict = field(default_factory=dict)
    message: str = "injected"
    after: bool = False


class LocalGitHub:
    def __init__(self):
        self.url = ""
        self.pulls, self.comments, self.events, self.artifacts = {}, [], [], []
        self.permissions = {"maintainer": "write", "triager": "read"}
        self.traffic, self.faults = [], []
        self.issues = LocalIssues(self.page)
        self.ahead = 0
        self.runs, self.jobs, self.ranges = {}, {}, {}

    def now(self):
        """Each reading is later than the last, so that the order of events never hangs on real time."""
        self.ahead += 2
        return int(time.time()) + self.ahead

    def open_pull(self, number, sha, source=REPOSITORY, branch="change"):
        head = {"sha": sha, "ref": branch, "repo": {"full_name": source, "fork": source != REPOSITORY}}
        self.pulls[number] = {"number": number, "head": head, "labels": self.pulls.get(number, {}).get("labels", [])}
        return self.pulls[number]

    def label(self, number, name, by="maintainer", event="labeled"):
        labels = self.pulls[number]["labels"]
        labels[:] = [one for one in labels if one["name"] != name] + [{"name": name}] * (event == "labeled")
        when = datetime.fromtimestamp(self.now(), timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        self.events.append(
            (number, {"event": event, "label": {"name": name}, "actor": {"login": by}, "created_at": when})
        )

    def merge(self, number, sha, good, bad):
        self.pulls[number]["merge_commit_sha"] = sha
        self.ranges[f"{good}...{bad}"] = [{"sha": sha}, {"sha": bad}]
        merged = {"pull_request": {"merged_at": "2025-01-01T00:00:00Z"}, "labels": self.pulls[number]["labels"]}
        self.issues.pulls.append({"number": number, "state": "closed", "user": {"login": "author"}} | merged)

    def add_comment(self, number, body, user=BOT):
        comment = {"id": 1000 + len(self.traffic) + 10_000 * len(self.comments), "body": body, "user": user}
        self.comments.append((number, comment))
        return comment

    def bodies(self, number=7):
        return [comment["body"] for pull, comment in self.comments if pull == number]

    def add_artifact(self, run, name, files):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as opened:
            for file, data in files.items():
                opened.writestr(file, data)
        self.artifacts.append(
            (run, {"id": len(self.artifacts) + 1, "name": name, "expired": False}, archive.getvalue())
        )

    def add_run(self, run, sha, gates, status="completed", repeats=False):
        """`gates` has each job's conclusion by its name, or None for one that is running."""
        self.runs[run] = {"id": run, "workflow_id": 1, "head_sha": sha, "event": "pull_request", "status": status}
        self.jobs[run] = []
        for name, conclusion in gates.items():
            state = {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}
            step = {"name": "Repeat the verdict"} | (
                state if repeats else {"status": "completed", "conclusion": "skipped"}
            )
            self.jobs[run].append({"name": name, "runner_name": f"runner of {name}", "steps": [step]} | state)

    @property
    def writes(self):
        return [(one.method, one.status) for one in self.traffic if one.method != "GET"]

    def respond(self, request):
        """The status, the body and further headers."""
        if found := re.fullmatch(r"/blobs/(\d+)", request.path):
            return 200, self.artifacts[int(found[1]) - 1][2], {}
        self.traffic.append(request)
        fault = next((one for one in self.faults if one.method == request.method), None)
        if not fault or fault.after:
            request.status, request.answer, headers = self._route(request)
        if fault:
            self.faults.remove(fault)
            return fault.status, {"message": fault.message}, fault.headers
        if (request.method, request.status) == ("GET", 200):
            tag = f'W/"{hashlib.sha256(json.dumps(request.answer).encode()).hexdigest()}"'
            request.counted, headers = request.headers.get("If-None-Match") != tag, headers | {"ETag": tag}
        return (request.status, request.answer, headers) if request.counted else (304, None, headers)

    def _route(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in (WRITER, READER, PERSON):
            return 401, {"message": "Bad credentials"}, {}
        if sum(one.counted for one in self.traffic) > RATE_LIMIT:
            return 403, {"message": "API rate limit exceeded"}, {"retry-after": 3600}
        if (request.method != "GET" and token == READER) or (request.path == f"{PREFIX}/user" and token != PERSON):
            return 403, {"message": "Resource not accessible by integration"}, {}
        if request.path == f"{PREFIX}/user":
            return 200, {"login": "maintainer"}, {}
        if len((request.body or {}).get("body", "")) > 65_536:
            return 422, {"message": "Validation Failed"}, {}
        request.user = {"login": "maintainer", "type": "User"} if token == PERSON else BOT
        for method, pattern, handle in self.routes():
            found = re.fullmatch(f"{PREFIX}/repos/{REPOSITORY}/{pattern}", request.path)
            if found and method == request.method:
                try:
                    return handle(request, *(int(part) if part.isdigit() else unquote(part) for part in found.groups()))
                except (KeyError, StopIteration):
                    break
        return 404, {"message": "Not Found"}, {}

    def routes(self):
        def of(pairs, number):
            return [item for owner, item, *_ in pairs if owner == number]

        return [
            *self.issues.routes(),
            ("GET", r"issues/(\d+)/comments", lambda request, number: self.page(request, of(self.comments, number))),
            ("POST", r"issues/(\d+)/comments", self._create_comment),
            ("PATCH", r"issues/comments/(\d+)", self._edit_comment),
            ("GET", r"issues/(\d+)/events", lambda request, number: self.page(request, of(self.events, number))),
            ("GET", r"pulls/(\d+)", lambda _, number: (200, self.pulls[number], {})),
            ("GET", "pulls", self._list_pulls),
            ("GET", r"compare/(\S+)", lambda _, ends: (200, {"commits": self.ranges.get(ends, [])}, {})),
            ("GET", r"actions/runs/(\d+)", lambda _, run: (200, self.runs[run], {})),
            ("GET", r"actions/runs/(\d+)/jobs", lambda request, run: self.page(request, self.jobs[run], "jobs")),
            ("GET", "actions/workflows/1/runs", self._list_runs),
            (
                "GET",
                r"collaborators/([^/]+)/permission",
                lambda _, who: (200, {"permission": self.permissions[who]}, {}),
            ),
            (
                "GET",
                r"actions/runs/(\d+)/artifacts",
                lambda request, run: self.page(request, of(self.artifacts, run), "artifacts"),
            ),
            ("GET", r"actions/artifacts/(\d+)/zip", lambda _, one: (302, None, {"Location": f"/blobs/{one}"})),
        ]

    def page(self, request, items, under=None):
        size, number = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
        some = items[(number - 1) * size : number * size]
        following = f"{self.url.removesuffix(PREFIX)}{request.path}?{urlencode(request.query | {'page': number + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if number * size < len(items) else {}
        return 200, {"total_count": len(items), under: some} if under else some, headers

    def _create_comment(self, request, number):
        return 201, self.add_comment(self.pulls[number]["number"], request.body["body"], request.user), {}

    def _edit_comment(self, request, wanted):
        comment = next(comment for _, comment in self.comments if comment["id"] == wanted)
        comment["body"] = request.body["body"]
        return 200, comment, {}

    def _list_runs(self, request):
        runs = [
            run for run in self.runs.values() if all(run[key] == request.query[key] for key in ("head_sha", "event"))
        ]
        return self.page(request, runs, "workflow_runs")

    def _list_pulls(self, request):
        def name(head):
            return f"{head['repo']['full_name'].partition('/')[0]}:{head['ref']}"

        wanted = request.query.get("head")
        return self.page(request, [pull for pull in self.pulls.values() if wanted in (None, name(pull["head"]))])


@contextmanager
def serving():
    github = LocalGitHub()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            url, data = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = json.loads(data) if data else None
            request = Exchange(self.command, url.path, dict(parse_qsl(url.query)), dict(self.headers), body)
            status, answer, headers = github.respond(request)
            data = answer if isinstance(answer, bytes) else json.dumps(answer).encode() if answer is not None else b""
            self.send_response_only(status)
            for name, value in {
                "Date": self.date_time_string(github.now()),
                "Content-Length": len(data),
                **headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PATCH = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        github.url = f"http://127.0.0.1:{server.server_port}{PREFIX}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield github
        finally:
            server.shutdown()
