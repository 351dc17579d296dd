"""The device that a number belongs to."""

from pydantic import ConfigDict, field_validator

from bench_ci.model.base import Record
from bench_ci.protocol import DEVICE_KINDS

_ARCHS = {"aarch64": "arm64", "arm64": "arm64", "amd64": "x86_64", "x64": "x86_64", "x86_64": "x86_64"}


def canonical_arch(arch: str) -> str:
    return _ARCHS.get(arch.lower(), arch)


class Device(Record):
    """A field is empty where an imported file does not give it."""

    model_config = ConfigDict(frozen=True)

    kind: str = ""
    arch: str = ""
    name: str = ""

    _one_spelling = field_validator("arch")(canonical_arch)

    @property
    def id(self) -> str:
        """`kind/arch/name`. An accelerator's arch is its name, and is written once."""
        if not self.kind and not self.arch:
            return self.name or "unknown"
        parts = [self.kind, self.arch] if self.arch == self.name else [self.kind, self.arch, self.name]
        return "/".join(parts).rstrip("/")

    @classmethod
    def parse(cls, text: str) -> "Device":
        """The inverse of `id`. Any other text is taken as a name."""
        kind, arch, name = (part.strip() for part in [*text.split("/", 2), "", ""][:3])
        if kind.lower() not in DEVICE_KINDS and not text.startswith("/"):
            return cls() if text == "unknown" else cls(name=text)
        kind = kind.lower()
        return cls(kind=kind, arch=arch, name=name or (arch if kind not in ("", "cpu") else ""))
