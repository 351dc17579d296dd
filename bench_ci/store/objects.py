"""The little that a store asks of the place which holds it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential, wait_random

from bench_ci.util.errors import ServiceError
from bench_ci.util.secrets import redact

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Method = TypeVar("Method", bound=Callable[..., Any])

FIRST_WAIT_SECONDS = 0.25
CONNECT_SECONDS, REPLY_SECONDS = 10, 20
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class Objects(ABC):
    """Named byte strings. Every method raises a BenchError for whatever it cannot tell or do."""

    url: str
    errors: tuple[type[Exception], ...]
    """What a failed request raises."""
    version: int | None = None
    """Of the layout. None before the first upload."""
    holds_parquet = True
    requests_at_once = 8
    tries = 7

    @abstractmethod
    def keys(self, prefix: str, deep: bool = True) -> list[str]:
        """Every key under a prefix that ends in a slash. Unless `deep`, only the folders that are right in it."""

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """None only when the object is known not to exist."""

    @abstractmethod
    def create(self, key: str, data: bytes, overwrite: bool = False) -> bool:
        """Writes the object whole unless the key is taken, and says whether it did. No run is ever overwritten."""

    def delete(self, key: str) -> None:
        """Only Parquet is ever deleted. An object that is already gone is no error."""
        raise NotImplementedError

    def prefetch(self, keys: Iterable[str]) -> None:  # noqa: B027
        """These are about to be read."""

    def publish(self, write: Callable[[], Answer]) -> Answer:
        """Runs `write` and makes its objects visible to everyone. It may be run more than once."""
        return write()

    def close(self) -> None:  # noqa: B027
        """Frees what was opened."""

    def may_pass(self, error: BaseException) -> bool:
        """Whether the same request could succeed later."""
        return False

    def cause(self, error: Exception) -> str:
        """The failure in a user's terms."""
        return getattr(error, "strerror", None) or str(error)

    def address(self, key: str) -> str:
        return redact(f"{self.url.rstrip('/')}/{key}")

    def failure(self, action: str, key: str, cause: object) -> ServiceError:
        return ServiceError(f"cannot {action} {self.address(key)}: {redact(str(cause))}")

    def map(self, request: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        """The answers in order. The first failure cancels the requests that have not begun."""
        if self.requests_at_once == 1:
            return [request(item) for item in items]
        with ThreadPoolExecutor(self.requests_at_once) as pool:
            return list(pool.map(request, items))


def request(action: str) -> Callable[[Method], Method]:
    """Tries a method of `Objects` again while its failure may pass, and then names the key and the cause."""

    def decorate(method: Method) -> Method:
        def send(self: Objects, key: str, *arguments: Any, **options: Any) -> Any:
            wait = wait_exponential(FIRST_WAIT_SECONDS) + wait_random(0, FIRST_WAIT_SECONDS)
            stop, retry = stop_after_attempt(self.tries), retry_if_exception(self.may_pass)
            try:
                return Retrying(stop=stop, wait=wait, retry=retry, reraise=True)(
                    method, self, key, *arguments, **options
                )
            except self.errors as error:
                gave_up = f"; gave up after {self.tries} tries" if self.may_pass(error) else ""
                raise self.failure(action, key, self.cause(error) + gave_up) from error

        return cast(Method, send)

    return decorate
