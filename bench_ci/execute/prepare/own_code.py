"""Finds the other copies of the repository that an interpreter could import from: worktrees, and installed ones."""

import base64
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from bench_ci.execute import checkouts
from bench_ci.execute.prepare import projects
from bench_ci.execute.prepare.installed import Distribution, Installed, survey
from bench_ci.execute.repository import worktrees
from bench_ci.execute.side import Side
from bench_ci.plan.what import Selection

_LANDMARKS = 20


@dataclass
class InstalledCopy:
    """One package or module of the repository's own, in site-packages."""

    distribution: Distribution
    package: Path
    """Relative to site-packages."""
    home: Path
    """Relative to the checkout."""

    @property
    def files(self) -> dict[Path, Path]:
        """Each installed file, relative to site-packages, and its place in the checkout."""
        names = (Path(name) for name in self.distribution.files if not name.endswith(".pyc"))
        return {one: self.home / one.relative_to(self.package) for one in names if one.is_relative_to(self.package)}

    def matches(self, root: Path) -> list[bool]:
        """For each file that the checkout has too, whether it is the same."""
        both = ((name, root / own) for name, own in self.files.items() if (root / own).is_file())
        return [_hash(own) == self.distribution.files[str(name)] for name, own in both]


def use_working_tree(side: Side, selections: list[Selection]) -> None:
    """For a side that is not copied. An installed copy of the same sources stays, since it has what was built."""
    files = list(checkouts.files(side.root))
    mark_other_trees(side, files)
    if not all(one.built_in for one in selections):
        prefer_checkout(side, files, set(files), only_stale=True)


def mark_other_trees(side: Side, files: list[Path]) -> None:
    """`files` are those of the side's checkout."""
    side.copies |= {tree: side.root for tree in (side.repository, *worktrees(side.repository)) if tree != side.root}
    side.landmarks = sorted(files)[:: len(files) // _LANDMARKS + 1]


def prefer_checkout(side: Side, files: list[Path], known: set[Path], only_stale: bool = False) -> list[InstalledCopy]:
    """Turns imports of the repository's installed packages to the side. `known` are the files of all sides."""
    if not any(file.name in projects.PROJECT_FILES for file in known):
        return []
    declared = projects.declared(side.repository, known) | projects.declared(side.root, files)
    # A project may compute its name, which is then most likely that of its package.
    packages = {file.parent for file in known if file.name == "__init__.py" and not projects.is_aside(file)}
    likely: dict[str, Path] = {
        canonicalize_name(one.name): one.parent for one in packages if one.parent not in packages
    }
    found = []
    for name, distribution, project in _own_distributions(side, survey(side, likely | declared), declared, likely):
        copies = list(_copies(side, distribution, project, known))
        same = [one for copy in copies for one in copy.matches(side.root)]
        # A name in setup.py may be a dependency's, and so may that of a folder.
        needed = 0 if name in declared else sum(len(copy.files) for copy in copies) / 2
        if "dir_info" not in distribution.origin and len(same) <= needed:
            continue
        side.fallbacks += [side.root / project / folder for folder in ("src", "python", "")]
        if not only_stale or not all(same):
            found += copies
    for copy in found:
        side.copies[copy.distribution.folder / copy.package] = side.root / copy.home
        # pytest looks for its plugins on the path, without asking our finder.
        if copy.home.parts[-len(copy.package.parts) :] == copy.package.parts:
            side.sources.append((side.root / copy.home).parents[len(copy.package.parts) - 1])
    return found


def _own_distributions(
    side: Side, installed: Installed, declared: dict[str, Path], likely: dict[str, Path]
) -> Iterator[tuple[str, Distribution, Path]]:
    trees = sorted([side.root, *side.copies], reverse=True)
    for name, one in installed.distributions.items():
        source = Path(unquote(urlsplit(one.origin["url"]).path)) if "dir_info" in one.origin else Path()
        inside = next((source.relative_to(tree) for tree in trees if source.is_relative_to(tree)), None)
        if name in declared:
            if not inside and one.origin.get("dir_info", {}).get("editable"):
                side.copies[source.resolve()] = side.root / declared[name]
            yield name, one, declared[name]
        elif inside and any((side.root / inside / file).exists() for file in projects.PROJECT_FILES):
            yield name, one, inside
        elif name in likely and "dir_info" not in one.origin:
            yield name, one, likely[name]


def _copies(side: Side, distribution: Distribution, project: Path, known: set[Path]) -> Iterator[InstalledCopy]:
    code = [
        file for file in known if file.suffix == ".py" and (file.is_relative_to(project) or not projects.is_aside(file))
    ]
    places = {file.parent if file.name == "__init__.py" else file for file in code}
    outermost = [place for place in places if place.parent not in places]
    editable = distribution.origin.get("dir_info", {}).get("editable")
    for package in distribution.packages:
        if editable and package.suffix == ".py" and len(package.parts) == 1:
            continue  # the install's own finder
        homes = [place for place in outermost if place.parts[-len(package.parts) :] == package.parts]
        # An editable install holds only what was built, without the package around it.
        homes = homes or [place.parent / package for place in outermost if place.name == package.parts[0]]
        candidates = [InstalledCopy(distribution, package, home) for home in homes]
        if not candidates and not package.suffix:
            # `package_dir` installs a folder under another name.
            renamed = (InstalledCopy(distribution, package, place) for place in outermost if "test" not in place.name)
            candidates = [one for one in renamed if 2 * len(one.matches(side.root)) >= len(one.files)]
        yield max(
            candidates,
            key=lambda one: (
                len(same := one.matches(side.root)),
                one.home.is_relative_to(project),
                sum(same),
                one.home,
            ),
            default=InstalledCopy(distribution, package, project / package),
        )


def _hash(file: Path) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest()).decode().rstrip("=")
