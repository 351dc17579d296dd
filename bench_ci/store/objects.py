"""The little that a store asks of the place which holds it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from bench_ci.util.errors import ServiceError
from bench_ci.util.secrets import redact

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Objects(ABC):
    """Named byte strings. Every method raises a BenchError for whatever it cannot tell or do."""

    url: str
    holds_parquet = True
    requests_at_once = 1

    @abstractmethod
    def keys(self, prefix: str) -> list[str]:
        """Every key under a prefix that ends in a slash."""

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """None only when the object is known not to exist."""

    @abstractmethod
    def create(self, key: str, data: bytes) -> bool:
        """Writes the object whole unless the key is taken, and says whether it did."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Only derived objects are ever deleted. One that is already gone is no error."""

    def publish(self, write: Callable[[], Answer]) -> Answer:
        """Runs `write` and makes its objects visible to everyone. It may be run more than once."""
        return write()

    def close(self) -> None:  # noqa: B027
        """Frees what was opened."""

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
