"""Installs the versions that a side pins and the others do not, in a folder in front of the interpreter's packages."""

import contextlib
import re
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from bench_ci.execute.prepare.installed import Distribution, Installed, survey
from bench_ci.execute.prepare.pins import Pin
from bench_ci.execute.prepare.setup import run_command
from bench_ci.execute.side import Side
from bench_ci.model.places import of_cpu_image
from bench_ci.util.errors import InputError
from bench_ci.util.progress import Say
from bench_ci.util.secrets import redact

_BUILT_FOR_A_DEVICE = ("torch", "torchvision", "torchaudio")
_BUILD = re.compile(r"cpu|xpu|cu\d+|rocm[\d.]+")


def give_pins(side: Side, own: list[Pin], others: list[list[Pin]], say: Say) -> dict[Path, str]:
    """Returns the installed packages for which the side's version could not be had, each with the message for that.

    That is an error only for a case that loads one, so a linter's pin fails nothing.
    """
    names = {pin.name for other in others for pin in {*own} ^ {*other}}
    if not names:
        return {}
    installed = survey(side, names)
    wanted: dict[str, Pin] = {}
    for name in sorted(names & installed.distributions.keys()):
        present = installed.distributions[name]
        if side.copies.keys() & {present.folder / package for package in present.packages}:
            continue  # the repository's own
        side.versions[name] = present.version
        if pin := to_install(name, own, others, installed):
            wanted[name] = pin
    return _Layer(side, own, installed, say).fill(wanted) if wanted else {}


def to_install(name: str, own: list[Pin], others: list[list[Pin]], installed: Installed) -> Pin | None:
    """What a side needs instead of the installed version, if anything."""
    ours, *theirs = (_applying(pins, name, installed) for pins in (own, *others))
    return next(filter(None, (_lacking(ours, other, installed.distributions[name]) for other in theirs)), None)


def _applying(pins: list[Pin], name: str, installed: Installed) -> list[Pin]:
    return [pin for pin in pins if pin.name == name and _applies(pin.requirement, installed)]


def _applies(requirement: Requirement, installed: Installed, extras: Iterable[str] = ()) -> bool:
    with contextlib.suppress(UndefinedComparison, UndefinedEnvironmentName):
        marker = requirement.marker
        return not marker or any(marker.evaluate(installed.markers | {"extra": extra}) for extra in ("", *extras))
    return True


def _lacking(ours: list[Pin], theirs: list[Pin], present: Distribution) -> Pin | None:
    changed = [pin for pin in (*ours, *theirs) if _version_of(pin) not in _common(ours, theirs)]
    # A further file, such as one of oldest versions, counts only if the environment may have been made from it.
    in_force = {pin.file for pin in changed if pin.main or _satisfies(present, pin.requirement)}
    own = [pin for pin in ours if pin in changed and pin.file in in_force]
    # Several exact versions are alternatives, as for CPU and CUDA.
    if exact := [pin for pin in own if pin.exact]:
        return None if any(_satisfies(present, pin.requirement) for pin in exact) else exact[0]
    unmet = next((pin for pin in own if not _satisfies(present, pin.requirement)), None)
    return unmet and next((pin for pin in ours if pin.exact and pin.main), unmet)


def _version_of(pin: Pin) -> object:
    """Without markers and extras. A wheel in the checkout has another path on each side."""
    url = pin.requirement.url or ""
    return pin.requirement.specifier, url.rpartition("/")[2] if url.startswith("file:") else url


def _common(ours: list[Pin], theirs: list[Pin]) -> set[object]:
    return {*map(_version_of, ours)} & {*map(_version_of, theirs)}


def _satisfies(present: Distribution, requirement: Requirement) -> bool:
    if not requirement.url:
        return requirement.specifier.contains(present.version, prereleases=True)
    origin, wanted = present.origin, requirement.url.partition("#")[0]
    if commit := origin.get("vcs_info"):
        return wanted.rpartition("@")[2] in (commit["commit_id"], commit.get("requested_revision"))
    return wanted == origin.get("url")


class _Layer:
    def __init__(self, side: Side, pins: list[Pin], installed: Installed, say: Say) -> None:
        self.side, self.pins, self.installed, self.say = side, pins, installed, say
        self.folder = side.scratch / "pinned"
        self.folder.mkdir()
        side.pinned = self.folder

    def fill(self, wanted: dict[str, Pin]) -> dict[Path, str]:
        """An installer that resolved dependencies would not see the interpreter's packages, and fetch torch again."""
        side, before = self.side, self.installed.distributions
        causes = {name: name for name in wanted}  # on whose behalf each is installed
        failures: dict[str, str] = {}
        while wanted:
            for name, pin in wanted.items():
                if failure := self._install_same_build(pin):
                    failures[causes[name]] = (
                        f"not measured: the sides pin different versions of {causes[name]} in {pin.file}, and {failure}"
                        "\nMake that version available to pip or uv, or give base its own with --base-python"
                    )
            now, needed = survey(side, ()), {}
            for name in (name for name in wanted if causes[name] not in failures and name in now.distributions):
                side.versions[name] = now.distributions[name].version
                side.repinned.add(name)
                for pin in self._unmet(wanted[name], now):
                    if pin.name not in causes:
                        needed[pin.name], causes[pin.name] = pin, causes[name]
            wanted = needed
        for name in side.repinned & before.keys():
            for package in before[name].packages:
                side.refused[before[name].folder / package] = (
                    f"not measured: {name} {before[name].version} was loaded from {before[name].folder}, though this "
                    f"side pins {side.versions[name]}; give each side an environment with --base-python and --python"
                )
        return {
            Path(folder, package): message
            for name, message in failures.items()
            for package in before[name].packages
            for folder in (before[name].folder, self.folder)
        }

    def _unmet(self, pin: Pin, now: Installed) -> Iterable[Pin]:
        for text in now.distributions[pin.name].requires:
            with contextlib.suppress(InvalidRequirement):
                needed = Pin(Requirement(text), pin.file, options=pin.options)
                present = now.distributions.get(needed.name)
                met = present and _satisfies(present, needed.requirement)
                if not met and _applies(needed.requirement, now, pin.requirement.extras):
                    yield next((one for one in _applying(self.pins, needed.name, now) if one.exact), needed)

    def _install_same_build(self, pin: Pin) -> str:
        """`torch==2.12.0` alone would fetch the default CUDA build, to be held against an installed `+cpu`."""
        present, wanted = self.installed.distributions.get(pin.name), str(pin.requirement.specifier)
        build = present.version.partition("+")[2] if present and pin.name in _BUILT_FOR_A_DEVICE else ""
        if pin.hashes or not (_BUILD.fullmatch(build) and re.fullmatch(r"==[\d.]+", wanted)):
            return self._install(pin)
        pin = replace(pin, requirement=Requirement(f"{pin.name}{wanted}+{build}"))
        index = f"--extra-index-url {of_cpu_image('TORCH_INDEX').removesuffix('cpu')}{build}"
        # The machine's own indexes first, since it may reach no other.
        return self._install(pin) and self._install(replace(pin, options=(index, *pin.options)))

    def _install(self, pin: Pin) -> str:
        """Says what went wrong, if anything."""
        side, requirement = self.side, pin.requirement
        wanted = f"{pin.name} @ {requirement.url}" if requirement.url else f"{pin.name}{requirement.specifier}"
        self.say(redact(f"installing {wanted} for {side.scratch.name}"))
        listing, staging = side.scratch / "pin.txt", side.scratch / "staging"
        listing.write_text("\n".join([*pin.options, f"{wanted} {pin.hashes}"]), encoding="utf-8")
        # The job's constraints are those of one side.
        env = side.environment() | {"PIP_USER": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        env = {name: value for name, value in env.items() if name not in ("PIP_CONSTRAINT", "UV_CONSTRAINT")}
        command = [*self._installer(pin), "--quiet", "--no-deps", "--target", str(staging), "-r", str(listing)]
        try:
            run_command(command, side, env, f"installing {wanted}", installs=True)
        except InputError as error:
            return redact(str(error))
        # pip would not merge two distributions that share a namespace package.
        shutil.copytree(staging, self.folder, symlinks=True, dirs_exist_ok=True)
        shutil.rmtree(staging)
        return ""

    def _installer(self, pin: Pin) -> list[str]:
        """The one that made the environment, since it knows the indexes and their credentials."""
        present = self.installed.distributions
        by_uv = (
            pin.name in present and present[pin.name].installer == "uv" and not self.side.image and shutil.which("uv")
        )
        if by_uv or "pip" not in present:
            return ["env", "uv", "pip", "install", "--compile-bytecode", "--python", self.side.python]
        return [self.side.python, "-m", "pip", "install", "--no-input"]
