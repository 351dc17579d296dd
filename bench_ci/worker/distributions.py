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
        # A source tree's .egg-info describes no installed copy.
        if not name or name in found or one.read_text("SOURCES.txt"):
            continue
        origin = json.loads(one.read_text("direct_url.json") or "{}")
        listed = (one.files or []) if name in detailed or "dir_info" in origin else []
        found[name] = {
            "version": metadata["Version"],
            "folder": os.path.realpath(str(one.locate_file(""))),
            "installer": (one.read_text("INSTALLER") or "").strip(),
            "requires": metadata.get_all("Requires-Dist") or [],
            "origin": origin,
            "files": {str(file): file.hash.value if file.hash else "" for file in listed},
        }
    markers = {
        "python_full_version": platform.python_version(),
        "python_version": ".".join(platform.python_version_tuple()[:2]),
        "sys_platform": sys.platform,
        "platform_system": platform.system(),
        "platform_machine": platform.machine(),
    }
    Path(output).write_text(json.dumps({"distributions": found, "markers": markers}))


if __name__ == "__main__":
    main(*sys.argv[1:])
