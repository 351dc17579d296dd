from types import SimpleNamespace

from helpers import write

from bench_ci.execute.changed_files import ChangedFiles


def test_a_new_link_is_not_opened_with_its_target_but_a_moved_one_is(tmp_path):
    base, head = (write(tmp_path / side / "table.txt", side).parent for side in ("base", "head"))
    python, old, new = (write(tmp_path / name, name) for name in ("python", "old", "new"))
    for link, target in {head / "python": python, base / "weights": old, head / "weights": new}.items():
        link.symlink_to(target)
    files = ChangedFiles(*(SimpleNamespace(root=root, built=[]) for root in (base, head)))
    files.opened()
    for file in (python, head / "weights", head / "table.txt"):
        file.read_text()
    assert files.opened() == {"weights", "table.txt"}
    files.close()
