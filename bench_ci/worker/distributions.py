"""A script that writes what an interpreter has installed. Arguments: the file to write, and whose files to list."""

import importlib.metadata
import json
import os
import platform
import re
import sys
from pathlib import Path


def main(output: str, *detailed: str) -> None:
    found = {}
    for one in importlib.metadata.distributions():
        metadata = one.metadata
        name = re.sub(r"[-_.]+", "-", (metadata and metadata["Name"]) or "").lower()
        folder = os.path.realpath(str(one.locate_file("")))
        # A source tree's .egg-info describes no installed copy.
        if not name or name in found or (one.read_text("SOURCES.txt") and not folder.endswith("-packages")):
            continue
        origin = json.loads(one.read_text("direct_url.json") or "{}")
        found[name] = {
            "version": metadata["Version"],
            "folder": folder,
            "installer": (one.read_text("INSTALLER") or "").strip(),
            "requires": metadata.get_all("Requires-Dist") or [],
            "origin": origin,
            "files": _files(one, name) if name in detailed or "dir_info" in origin else {},
        }
    markers = {
        "python_full_version": platform.python_version(),
        "python_version": ".".join(platform.python_version_tuple()[:2]),
        "sys_platform": sys.platform,
        "platform_system": platform.system(),
        "platform_machine": platform.machine(),
    }
    Path(output).write_text(json.dumps({"distributions": found, "markers": markers}))


def _files(one: importlib.metadata.Distribution, name: str) -> dict[str, str]:
    if one.read_text("RECORD"):
        return {str(file): file.hash.value if file.hash else "" for file in one.files or ()}
    # A system's package manager keeps no such record.
    modules = (one.read_text("top_level.txt") or name.replace("-", "_")).split()
    files = (f"{module}{end}" for module in modules for end in (".py", "/__init__.py"))
    return {file: "" for file in files if Path(str(one.locate_file(file))).exists()}


if __name__ == "__main__":
    main(*sys.argv[1:])
