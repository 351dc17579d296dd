"""The answers about a history's changes, which a store keeps beside the results."""

from pydantic import TypeAdapter, ValidationError

from bench_ci.model.answer import RangeAnswer
from bench_ci.store.layout import ANSWERS, checksum
from bench_ci.store.location import open_store
from bench_ci.store.objects import Objects

_ANSWERS = TypeAdapter(list[RangeAnswer])


def read_answers(url: str) -> tuple[list[RangeAnswer], list[str]]:
    """Oldest first, and a message for each damaged object."""
    found, damaged = [], []
    with open_store(url) as objects:
        objects.prefetch(keys := _keys(objects))
        for key, data in zip(keys, objects.map(objects.read, keys), strict=True):
            try:
                if not key.endswith(f"-{checksum(data or b'')}.json"):
                    raise ValueError(key)
                found += _ANSWERS.validate_json(data or b"")
            except (ValueError, ValidationError):
                damaged.append(f"{objects.address(key)} is damaged; delete it, and its changes are compared again")
    return found, damaged


def write_answers(url: str, answers: list[RangeAnswer]) -> None:
    """As one object, whose name sorts after those that are there."""
    if answers:
        data = _ANSWERS.dump_json(answers, exclude_defaults=True)
        with open_store(url) as objects:
            objects.publish(lambda: objects.create(f"{ANSWERS}{_next(objects):08}-{checksum(data)}.json", data))


def _keys(objects: Objects) -> list[str]:
    # Left out are writers' drafts, and what file managers and bucket consoles leave behind.
    return sorted(key for key in objects.keys(ANSWERS) if not key.endswith("/") and "/." not in key)


def _next(objects: Objects) -> int:
    numbers = (key.removeprefix(ANSWERS).partition("-")[0] for key in _keys(objects))
    return 1 + max((int(number) for number in numbers if number.isdecimal()), default=0)
