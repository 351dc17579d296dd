"""Which of the files that differ between two checkouts get opened, by any process and from any language."""

import ctypes
import filecmp
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from bench_ci.execute.side import Side

_IN_OPEN = 0x20
_EVENT = struct.Struct("iIII")


class ChangedFiles:
    """Python's files are left out, since the work profile tells which parts of them a case uses."""

    def __init__(self, base: Side, head: Side) -> None:
        libc = ctypes.CDLL(None) if sys.platform == "linux" else None
        self._inotify = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if libc else -1
        self._watched: dict[int, str] = {}
        self._unwatched: set[str] = set()
        for folders in zip([base.root, *base.built], [head.root, *head.built], strict=False):
            for name in list(_differing(*folders)):
                files = [folder / name for folder in folders if (folder / name).is_file()]
                # A link is watched through its target, which others open too, such as a virtual environment's Python.
                for file in files if len(files) > 1 or not any(map(Path.is_symlink, files)) else ():
                    watch = libc.inotify_add_watch(self._inotify, bytes(file), _IN_OPEN) if libc else -1
                    if watch < 0:
                        self._unwatched.add(name)
                    else:
                        self._watched[watch] = name

    def opened(self) -> set[str]:
        """Since the last time. What cannot be watched may have been."""
        names = set(self._unwatched)
        while self._watched:
            try:
                events = os.read(self._inotify, 4096 * _EVENT.size)
            except BlockingIOError:
                break
            for watch, *_ in _EVENT.iter_unpack(events):
                names |= {self._watched[watch]} if watch >= 0 else set(self._watched.values())  # the queue overflowed
        return names

    def close(self) -> None:
        if self._inotify >= 0:
            os.close(self._inotify)


def _files(root: Path) -> Iterator[str]:
    for folder, inside, names in os.walk(root):
        inside[:] = set(inside) - {".git", "__pycache__"}
        kept = (name for name in names if name != ".git" and not name.endswith(".py"))
        yield from (os.path.relpath(Path(folder, name), root) for name in kept)


def _differing(one: Path, other: Path) -> Iterator[str]:
    for name in {*_files(one), *_files(other)} if one != other else ():
        if not filecmp.cmpfiles(one, other, [name], shallow=False)[0]:
            yield name
