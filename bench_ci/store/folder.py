"""A store in a local or mounted folder."""

import os
import uuid
from pathlib import Path

from bench_ci.store.objects import Objects


class Folder(Objects):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.url = str(root)

    def keys(self, prefix: str) -> list[str]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise self.failure("list", prefix, error.strerror) from error

        # Globbing would pass over a folder that it may not read, as if it were empty.
        found = []
        for folder, _, names in os.walk(self.root / prefix, onerror=refuse):
            inside = Path(folder).relative_to(self.root).as_posix()
            found += [f"{inside}/{name}" for name in names]
        return sorted(found)

    def read(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self.failure("read", key, error.strerror) from error

    def create(self, key: str, data: bytes) -> bool:
        path = self.root / key
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            if path.exists():
                return False
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                return _name_once(draft, path)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise self.failure("write", key, error.strerror) from error

    def delete(self, key: str) -> None:
        try:
            (self.root / key).unlink(missing_ok=True)
        except OSError as error:
            raise self.failure("delete", key, error.strerror) from error


def _name_once(draft: Path, path: Path) -> bool:
    """A link, unlike a rename, refuses a name that is taken."""
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    except OSError:
        # Some mounts have no links. A key names its content, so racing writers then replace like with like.
        draft.replace(path)
    return True
