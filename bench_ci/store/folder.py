"""A store in a local or mounted folder."""

import os
import uuid
from pathlib import Path

from bench_ci.store.objects import Objects, request


class Folder(Objects):
    errors = (OSError,)
    requests_at_once = 1

    def __init__(self, root: Path) -> None:
        self.root, self.url = root, str(root)

    @request("list")
    def keys(self, prefix: str, deep: bool = True) -> list[str]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        # Globbing would pass over a folder that it may not read, as if it were empty.
        found = []
        for folder, folders, names in os.walk(f"{self.root}/{prefix}", onerror=refuse):
            if not deep:
                return [f"{prefix}{name}/" for name in folders]
            inside = folder.removeprefix(f"{self.root}/").rstrip("/")
            found += [f"{inside}/{name}" for name in names]
        return sorted(found)

    @request("read")
    def read(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except FileNotFoundError:
            return None

    @request("write")
    def create(self, key: str, data: bytes, overwrite: bool = False) -> bool:
        path = self.root / key
        if path.exists() and not overwrite:
            return False
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            try:
                os.link(draft, path)  # unlike a rename, it refuses a name that is taken
            except OSError as error:
                if isinstance(error, FileExistsError) and not overwrite:
                    return False
                # Some mounts have no links. A key names its content, so racing writers then replace like with like.
                draft.replace(path)
            return True
        finally:
            draft.unlink(missing_ok=True)

    @request("delete")
    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)
