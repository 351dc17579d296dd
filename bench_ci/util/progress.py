"""Lines of progress. They go to standard error, since standard output may be a JSON document."""

import sys
from collections.abc import Callable

Say = Callable[[str], None]


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
