"""A store whose newest run cannot be read gives no verdict on the run before it."""

from pathlib import Path

import pytest
from helpers import bench_ci
from store.samples import commit, of_version_1, run

from bench_ci.commands.export import export
from bench_ci.commands.gate import GateOptions, gate, load_current
from bench_ci.commands.history import HistoryOptions, history
from bench_ci.commands.rebuild import rebuild
from bench_ci.github.alerts.candidates import StoreHistory
from bench_ci.store.baseline import find_baseline
from bench_ci.store.location import open_store
from bench_ci.store.reading import read_store
from bench_ci.store.writing import upload
from bench_ci.util.errors import InputError


def spoil(url, receipt):
    with open_store(url) as objects:
        objects.publish(lambda: objects.create(receipt.entry.key, objects.read(receipt.entry.key)[:100], True))


def assert_nothing_passes(url, name, clone):
    for call in (
        lambda: gate(GateOptions([url])),
        lambda: load_current([url]),
        lambda: find_baseline(url, [run(9, commit=commit(clone))], clone),
        lambda: StoreHistory(HistoryOptions([url]), "main", [""], []).worklist("", 0),
        lambda: export([url], "csv", None),
    ):
        with pytest.raises(InputError, match=name):
            call()
    report = history(HistoryOptions([url])).report()
    assert report.fails(False) and [row.verdict for row in report.rows if name in row.reason] == ["error"]
    assert [row.value for row in report.rows if row.benchmark == "gemv"] == [1], "the rest is still shown"


def test_nothing_passes_on_a_truncated_run(store, clone):
    *_, newest = upload([run(0, commit=commit(clone)), run(1, commit=commit(clone), value=9)], store)
    spoil(store, newest)
    assert_nothing_passes(store, newest.entry.key, clone)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes().replace(b'"value":9.0', b'"value":1.0')),
        lambda path: path.rename(f"{path}.partial"),
    ],
    ids=["emptied", "edited", "renamed"],
)
def test_deleting_it_and_uploading_again_mends_any_damage(folder, clone, damage, version):
    runs = [run(0, commit=commit(clone)), run(1, commit=commit(clone), value=9)]
    *_, newest = upload(runs, folder)
    if version == 1:
        of_version_1(folder)
    damage(Path(newest.address))
    assert rebuild(folder)[2], "and a rebuild does not hide it"
    assert_nothing_passes(folder, newest.entry.key, clone)
    [damaged] = Path(newest.address).parent.iterdir()
    damaged.unlink()
    assert load_current([folder]) == runs[:1]
    upload(runs[1:], folder)
    assert load_current([folder]) == runs[1:]
    assert not history(HistoryOptions([folder])).report().fails(False)


def test_older_damage_stops_neither_the_gate_nor_a_baseline(folder, clone, caplog):
    older, nearest, judged = (run(night, commit=commit(clone)) for night in range(3))
    receipt, _ = upload([older, nearest], folder)
    spoil(folder, receipt)
    assert load_current([folder]) == find_baseline(folder, [judged], clone, [].append) == [nearest]
    assert receipt.address in caplog.text


def test_a_copy_takes_what_is_sound_and_is_not_verified(folder, tmp_path):
    sound, newest = upload([run(0), run(1)], folder)
    spoil(folder, newest)
    done = bench_ci("upload", folder, "--store", tmp_path / "copy")
    assert done.code == 2 and "Verified" not in done.err and f"{newest.address} is damaged" in done.err
    assert read_store(str(tmp_path / "copy")) == ([sound.results], [])
