"""Which version a side must be given, from the files of both."""

from pathlib import Path

import pytest
from helpers import write

from bench_ci.execute.prepare.installed import Distribution, Installed
from bench_ci.execute.prepare.pinning import to_install
from bench_ci.execute.prepare.pins import read_pins, require_readable
from bench_ci.util.errors import InputError

INSTALLED = Installed(
    {"my-dep": Distribution("2.0+cpu", "/site", "pip", [], {}, {})}, {"python_full_version": "3.11.7"}
)
LOCK = '[[package]]\nname = "my-dep"\nversion = "{}"\nsource = {{ registry = "https://index.invalid/simple" }}\n'


def pins(root, files):
    for name, text in files.items():
        write(root / name, text)
    return read_pins(root, map(Path, files), root, {Path()})


def wanted(folder, base, head):
    """For base and for head."""
    sides = pins(folder / "base", base), pins(folder / "head", head)
    found = (to_install("my-dep", own, [other], INSTALLED) for own, other in (sides, sides[::-1]))
    return tuple(pin and (pin.requirement.url or str(pin.requirement.specifier)) for pin in found)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements.txt", "My_Dep[fast] == {}  # why\n-e .\n"),
        ("requirements.txt", "my-dep=={} \\\n    --hash=sha256:00\n    # via other\n"),
        ("requirements.txt", "my-dep=={}; python_full_version >= '3.11'\nmy-dep==0; python_full_version < '3.11'"),
        ("requirements/ci.txt", "my-dep=={}"),
        ("pyproject.toml", '[project]\ndependencies = ["my-dep=={}"]'),
        ("pyproject.toml", '[dependency-groups]\nbench = ["my-dep=={}", {{include-group = "test"}}]'),
        ("python/setup.py", "setup(install_requires=['my-dep=={}'])"),
        ("uv.lock", LOCK),
        ("uv.lock", LOCK.format(0) + "resolution-markers = [\"python_full_version < '3.11'\"]\n" + LOCK),
    ],
)
def test_a_bump_gives_base_the_old_version(tmp_path, file, text):
    base, head = (
        {file: text.replace("{}", version).replace("{{", "{").replace("}}", "}")} for version in ("1.0", "2.0")
    )
    assert wanted(tmp_path, base, head) == ("==1.0", None)


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        ({"requirements.txt": "my-dep==1"}, {"requirements.txt": "my-dep==3"}, ("==1", "==3")),
        ({"requirements.txt": "my-dep<2"}, {"requirements.txt": "my-dep<3"}, ("<2", None)),
        ({"requirements.txt": "my-dep>=1"}, {"requirements.txt": "my-dep>=2"}, (None, None)),
        ({"requirements.txt": "my-dep==1"}, {"uv.lock": LOCK.format("1")}, (None, None)),
        ({"requirements-min.txt": "my-dep==0.1"}, {"requirements-min.txt": "my-dep==0.2"}, (None, None)),
        ({"docs/requirements.txt": "my-dep==1"}, {"docs/requirements.txt": "my-dep==2"}, (None, None)),
        (
            {"requirements.txt": "-c a/b.txt", "a/b.txt": "-r c\n-r b.txt", "a/c": "my-dep==1"},
            {"requirements.txt": "my-dep==2"},
            ("==1", None),
        ),
        (
            {"requirements.txt": "git+https://host.invalid/us/my-dep.git@v1"},
            {"requirements.txt": "my-dep @ git+https://host.invalid/us/my-dep.git@v2"},
            ("git+https://host.invalid/us/my-dep.git@v1", "git+https://host.invalid/us/my-dep.git@v2"),
        ),
    ],
)
def test_only_pins_that_differ_and_are_in_force_count(tmp_path, base, head, expected):
    assert wanted(tmp_path, base, head) == expected


def test_a_lock_file_that_head_broke_is_an_error(tmp_path):
    sound, broken = (write(tmp_path / name / "uv.lock", text).parent for name, text in (("a", ""), ("b", "<<<<<<<")))
    require_readable(head=sound, base=broken)
    with pytest.raises(InputError, match=r"uv\.lock pins.*line 1"):
        require_readable(head=broken, base=sound)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(tmp_path, encoding):
    (tmp_path / "requirements.txt").write_bytes("a==1 \\\r\n --hash=sha256:00\r\nb==2\r\n".encode(encoding))
    found = read_pins(tmp_path, [Path("requirements.txt")], tmp_path, set())
    assert [(str(pin.requirement), pin.hashes) for pin in found] == [("a==1", "--hash=sha256:00"), ("b==2", "")]
