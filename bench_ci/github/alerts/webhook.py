"""Tells a Slack-compatible webhook of an alert. Its address is a secret, so no message here quotes it."""

import re
import time
from collections.abc import Callable

import requests

from bench_ci.util.errors import ServiceError
from bench_ci.util.secrets import redact

TRIES = 3
TIMEOUT_SECONDS = 20
_LONGEST_WAIT_SECONDS = 30
# Mattermost and Discord find these in any text.
_LINKING = re.compile(r"@|#|:(?=//)|www(?=\.)", re.I)


class Undelivered(ServiceError):
    """The message has certainly not arrived, and may be sent again."""


def message(event: str, title: str, url: str) -> dict[str, object]:
    """`title` holds users' text, which must not mention, link or format anything."""
    words = _LINKING.sub("\\g<0>\u2060", redact(title)).replace("`", "'")
    escaped = words.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {"text": f"{event}: `{escaped}`\n{url}", "link_names": False, "unfurl_links": False}


class Webhook:
    def __init__(self, address: str, sleep: Callable[[float], None] = time.sleep) -> None:
        self._address, self.sleep = address, sleep

    def send(self, body: dict[str, object]) -> None:
        """It is repeated only after a refusal for being too frequent, so nothing arrives twice."""
        for tried in range(1, TRIES + 1):
            try:
                reply = requests.post(self._address, json=body, timeout=TIMEOUT_SECONDS, allow_redirects=False)
            except ValueError:
                raise Undelivered("the secret `webhook` is not an address that begins with https://") from None
            except requests.RequestException as error:
                sent = isinstance(error, requests.ReadTimeout) or "Connection aborted" in str(error)
                raise (ServiceError if sent else Undelivered)(
                    f"the webhook did not answer: {type(error).__name__}"
                ) from None
            if 200 <= reply.status_code < 300:
                return
            if reply.status_code != 429 or tried == TRIES:
                raise Undelivered(f"the webhook answered {reply.status_code}; check the secret `webhook`")
            wait = reply.headers.get("retry-after", "")
            self.sleep(min(int(wait) if wait.isdecimal() else 1, _LONGEST_WAIT_SECONDS))
