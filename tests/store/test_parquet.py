import re
import shutil
from datetime import datetime, timezone
from pathlib import Path

import duckdb
import pytest
from helpers import bench_ci
from store.samples import XEON, interrupted_after, keys, parquet_rows, parquet_values, run

from bench_ci.commands.rebuild import rebuild
from bench_ci.model.case import Case
from bench_ci.model.results import CaseResult, Check, Job
from bench_ci.store import parquet
from bench_ci.store.writing import upload
from bench_ci.util.errors import ServiceError

MANUAL = Path(__file__).parents[2] / "docs/guides/storage.md"


def query(sql):
    return duckdb.connect(config={"autoinstall_known_extensions": False}).sql(sql).fetchall()


def test_the_query_in_the_manual(folder):
    [sql] = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.S)
    sql = sql.replace("s3://my-bucket/benchmarks", folder)
    nights = [run(night, ["gemv", "attention"], value) for night, value in [(0, 1), (1, 2), (2, 6), (40, 4)]]
    superseded, rerun = (run(41, value=value, job=Job(run="7", attempt=n)) for n, value in [(1, 99), (2, 5)])
    upload([*nights, superseded, run(3, value=99, job=Job(pull_request=1))], folder)
    upload([rerun], folder)
    expected = [("2024-01", XEON.id, "gemv", 2.0, 3), ("2024-02", XEON.id, "gemv", 4.5, 2)]
    assert query(sql) == expected
    rebuild(folder)
    assert query(sql) == expected


def test_failed_and_wrong_cases_show_as_such_under_any_name(folder):
    results = run(benchmarks=["Odd/name=1"])
    results.cases[0].accuracy = Check(status="wrong")
    results.cases.append(CaseResult(case=Case(benchmark="2024", settings={"width": 8}), status="error"))
    upload([results], folder)
    files = f"read_parquet('{folder}/parquet/*/*/*.parquet', hive_partitioning = true)"
    assert query(f"SELECT case_id, settings->>'width', status, accuracy, value FROM {files} ORDER BY benchmark") == [
        ("2024[width=8]", "8", "error", None, None),
        ("Odd/name=1", None, "ok", "wrong", 1.0),
    ]


def test_merged_months_stay_right_through_repeats_and_reruns(parquet_store):
    runs = [run(night, value=night, job=Job(run=str(night))) for night in range(4)]
    for results in runs:
        upload([results], parquet_store)
    before = parquet_rows(parquet_store)
    assert rebuild(parquet_store) == (4, 1, [])
    upload(runs, parquet_store)
    assert (parquet_rows(parquet_store), len(keys(parquet_store, "parquet/"))) == (before, 1)
    upload([run(1, value=10, job=Job(run="1", attempt=2))], parquet_store)
    upload(runs, parquet_store)
    assert parquet_values(parquet_store) == [0, 10, 2, 3]


def test_an_import_is_merged_and_a_writer_that_races_it_doubles_nothing(folder, monkeypatch):
    runs, add = [run(night, value=night) for night in range(3)], parquet.add

    def add_after_a_rival(*arguments, **options):
        monkeypatch.undo()
        upload(runs[:2], folder)
        add(*arguments, **options)

    monkeypatch.setattr(parquet, "add", add_after_a_rival)
    upload(runs, folder)
    assert (parquet_values(folder), len(keys(folder, "parquet/"))) == ([0, 1, 2], 1)


@pytest.mark.parametrize("steps", range(1, 8))  # its mark; two files to delete and one to write, twice; its mark
def test_a_rebuild_that_breaks_off_doubles_no_row_and_is_not_forgotten(folder, caplog, steps):
    for night in range(2):
        upload([run(night, ["attention", "gemv"], value=night)], folder)
    before = parquet_rows(folder)
    with interrupted_after(steps) as happened:
        rebuild(folder)
    assert happened and all(parquet_rows(folder).count(row) <= 1 for row in before)
    upload([run(job=Job(pull_request=1))], folder)
    assert "a rebuild has not finished" in caplog.text
    rebuild(folder)
    assert (parquet_rows(folder), len(keys(folder, "parquet/"))) == (before, 2)


def test_the_present_month_is_not_merged(folder):
    now = datetime.now(timezone.utc)
    upload([run(timestamp=now), run(timestamp=now)], folder)
    rebuild(folder)
    assert len(keys(folder, "parquet/")) == 2


def test_a_rebuild_restores_deleted_and_damaged_files(folder):
    runs = [run(night, value=night) for night in (0, 1, 40)]
    upload(runs, folder)
    before = parquet_rows(folder)
    shutil.rmtree(f"{folder}/parquet")
    assert bench_ci("rebuild", folder).code == 0
    assert parquet_rows(folder) == before
    for key in keys(folder, "parquet/"):
        Path(folder, key).write_bytes(b"PAR1")
    with pytest.raises(ServiceError, match=r"merged-.*`bench-ci rebuild` restores it"):
        upload(runs, folder)
    rebuild(folder)
    assert parquet_rows(folder) == before


def test_a_rebuild_names_a_damaged_run_and_keeps_the_rest(folder):
    receipts = upload([run(night, value=night) for night in range(3)], folder)
    Path(receipts[1].address).write_bytes(b"")
    Path(folder, "parquet", "notes.txt").write_text("not ours")
    done = bench_ci("rebuild", folder)
    assert done.code == 2 and f"{receipts[1].address} is damaged" in done.err
    assert query(f"SELECT value FROM '{folder}/parquet/*/*/*.parquet' ORDER BY value") == [(0,), (2,)]
    assert Path(folder, "parquet", "notes.txt").exists()
