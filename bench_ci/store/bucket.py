"""What the two kinds of bucket share: one bounded way to retry."""

import random
import time
from abc import abstractmethod
from collections.abc import Callable

from bench_ci.store.objects import Answer, Objects

TRIES = 7
FIRST_WAIT_SECONDS = 0.25
CONNECT_SECONDS = 10
REPLY_SECONDS = 20
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class Bucket(Objects):
    requests_at_once = 8
    errors: tuple[type[Exception], ...]
    """What the service's library raises when a request fails."""

    @abstractmethod
    def may_pass(self, error: Exception) -> bool:
        """Whether the same request could succeed later."""

    @abstractmethod
    def cause(self, error: Exception) -> str:
        """The failure in a user's terms."""

    def send(self, action: str, key: str, request: Callable[[], Answer]) -> Answer:
        for tried in range(TRIES):
            if tried:
                time.sleep(FIRST_WAIT_SECONDS * 2 ** (tried - 1) * random.uniform(0.5, 1))
            try:
                return request()
            except self.errors as error:
                if not self.may_pass(error):
                    raise self.failure(action, key, self.cause(error)) from error
                last = error
        raise self.failure(action, key, f"{self.cause(last)}; gave up after {TRIES} tries") from last
