"""GitHub's REST API for one repository, with paging, rate limits and retries."""

import os
import time
from collections.abc import Callable, Iterator
from email.utils import parsedate_to_datetime
from typing import Any

import requests

from bench_ci import __version__
from bench_ci.util.errors import ServiceError
from bench_ci.util.secrets import redact

TRIES = 4
TIMEOUT_SECONDS = 30
LONGEST_WAIT_SECONDS = 300


class ApiError(ServiceError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(redact(message))
        self.status = status


class Unanswered(ApiError):
    """The request may or may not have taken effect. Look before repeating a POST."""


class Api:
    """A path that starts with `/` is the API's own, and any other lies under the repository."""

    def __init__(self, url: str, repository: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        self.url, self.repository, self.token, self.sleep = url.rstrip("/"), repository, token, sleep
        self.now = time.time()
        """GitHub's clock at its last answer."""
        self._answers: dict[str, requests.Response] = {}
        self.session = requests.Session()
        self.session.headers.update(
            {
                "Accept": "application/vnd.github+json",
                "X-GitHub-Api-Version": "2022-11-28",
                "User-Agent": f"bench-ci/{__version__}",
            }
        )

    @classmethod
    def of_job(cls, token: str) -> "Api":
        url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
        return cls(url, os.environ.get("GITHUB_REPOSITORY", ""), token)

    def get(self, path: str, **query: str | int) -> Any:
        return _json(self._read(self._address(path), query))

    def post(self, path: str, **body: Any) -> Any:
        return _json(self._send("POST", self._address(path), json=body))

    def patch(self, path: str, **body: Any) -> Any:
        return _json(self._send("PATCH", self._address(path), json=body))

    def items(self, path: str, under: str | None = None, **query: str | int) -> Iterator[Any]:
        """Every item of a list, page by page. Some lists lie `under` a key of their page."""
        response = self._read(self._address(path), {"per_page": 100, **query})
        while True:
            page = _json(response)
            found = page.get(under) if under and isinstance(page, dict) else page
            if not isinstance(found, list):
                raise ApiError(f"GitHub's answer for {path} is not a list")
            yield from found
            following = response.links.get("next", {}).get("url")
            if not following:
                return
            if not following.startswith(f"{self.url}/"):
                raise ApiError(f"the next page of {path} is not at {self.url}, and the token goes nowhere else")
            response = self._read(following, {})

    def download(self, path: str, limit: int) -> bytes:
        """Follows the redirect to the content. requests leaves the token behind when the host changes."""
        data = bytearray()
        try:
            with self._send("GET", self._address(path), stream=True) as response:
                for chunk in response.iter_content(2**20):
                    data += chunk
                    if len(data) > limit:
                        raise ApiError(f"{path} is larger than the limit of {limit // 2**20} MiB")
        except requests.RequestException as error:
            raise Unanswered(f"the download of {path} broke off: {type(error).__name__}") from error
        return bytes(data)

    def _read(self, url: str, query: dict[str, str | int]) -> requests.Response:
        """An answer that has not changed since we last asked does not count toward the rate limit."""
        key = f"{url} {query}"
        last = self._answers.get(key)
        response = self._send("GET", url, params=query, headers={"If-None-Match": last.headers["ETag"]} if last else {})
        if last and response.status_code == 304:
            return last
        # Only runs and jobs are polled. Their pages hold the total, so the tag also changes when a next page appears.
        if "ETag" in response.headers and "/actions/" in url:
            self._answers[key] = response
        return response

    def _address(self, path: str) -> str:
        return f"{self.url}{path}" if path.startswith("/") else f"{self.url}/repos/{self.repository}/{path}"

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        # Given as `auth`, since a .netrc entry would replace a plain header.
        if self.token:
            request.headers["Authorization"] = f"Bearer {self.token}"
        return request

    def _send(self, method: str, url: str, **options: Any) -> requests.Response:
        what = f"{method} {url.removeprefix(self.url).partition('?')[0]}"
        for tried in range(TRIES):
            wait: float | None = 2.0**tried
            try:
                response = self.session.request(method, url, auth=self._sign, timeout=TIMEOUT_SECONDS, **options)
            except requests.RequestException as cause:
                error: ApiError = Unanswered(f"GitHub did not answer {what}: {type(cause).__name__}")
            else:
                self._read_clock(response)
                if response.ok:
                    return response
                status, said = response.status_code, _message(response)
                error = (Unanswered if status >= 500 else ApiError)(
                    f"GitHub answered {status} to {what}: {said}", status
                )
                wait = wait if status >= 500 else self._rate_limit_wait(response, said, tried)
            repeatable = method != "POST" or not isinstance(error, Unanswered)
            if wait is None or wait > LONGEST_WAIT_SECONDS or not repeatable or tried == TRIES - 1:
                break
            self.sleep(wait)
        raise error

    def _read_clock(self, response: requests.Response) -> None:
        try:
            self.now = parsedate_to_datetime(response.headers["Date"]).timestamp()
        except (KeyError, ValueError):
            self.now = time.time()

    def _rate_limit_wait(self, response: requests.Response, said: str, tried: int) -> float | None:
        """None for a refusal that waiting does not cure, such as a missing permission."""
        headers = response.headers
        if response.status_code not in (403, 429):
            return None
        if headers.get("retry-after", "").isdigit():
            return float(headers["retry-after"])
        if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
            return max(int(headers["x-ratelimit-reset"]) - self.now, 0) + 1
        return 60.0 * 2**tried if response.status_code == 429 or "rate limit" in said.lower() else None


def _json(response: requests.Response) -> Any:
    try:
        return response.json() if response.content else None
    except ValueError as error:
        raise Unanswered(f"GitHub's answer for {response.request.path_url} is not JSON") from error


def _message(response: requests.Response) -> str:
    try:
        return str(response.json()["message"])[:300]
    except (ValueError, KeyError, TypeError):
        return response.reason
