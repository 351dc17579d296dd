"""The columnar reader must give what the row reader gives, or leave the file to it."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bench_ci.formats import plain_columns
from bench_ci.history.loading import load_timelines
from bench_ci.model.run_table import RunTable
from bench_ci.util.errors import InputError

USUAL = {
    "benchmark": ["gemv", "conv", '"a,b"', "'=x"],
    "metric": ["latency", "Latency", "compilation_time"],
    "value": ["1.234", "2", "5e-3", "+.5"],
    "unit": ["ms", "s"],
    "device": ["", "cpu/amd64", "cpu/x86_64"],
    "commit": ["a", "b", "c"],
    "timestamp": ["2024-01-02", "2024-01-03T00:00:00Z", "13/01/2024", "02/01/2024"],
    "target": [""],
    "dtype": ["", "default", "int8"],
    "width": ["8", "8.0", ""],
    "meta.status": [""],
    "meta.known_failure": [""],
}
ODD = {
    "benchmark": ["", " gemv", '"a"b', 'a"b', '"two\nlines"', "# note", "benchmark"],
    "metric": ["accuracy", "score", "graph_breaks", "throughput", ""],
    "value": ["", "0", "-1", "nan", "inf", "OOM", '"1,5"', '"1,234"', "fast", "1e999", " 2", "0x10", "1_0", "1e", "."],
    "unit": ["", "ratio", "count", "GB"],
    "commit": [""],
    "timestamp": ["", "soon", "01/13/2024"],
    "target": ["1", "2", "-1", "n/a", "#REF!", "nan"],
    "meta.status": ["pass", "wrong", "error", "skipped", "unchecked"],
    "meta.known_failure": ["upstream"],
}


def outcome(path):
    try:
        timelines, _ = load_timelines([str(path)])
    except InputError as error:
        return str(error)

    def table(one):
        values = {
            (one.ids[series.case], series.metric, series.unit): (
                [f"{value:.12g}" for value in row],
                series.target and f"{series.target:.12g}",
            )
            for series, row in zip(one.series, one.values, strict=True)
            if not np.isnan(row).all()
        }
        return one.name, one.points, values, dict(zip(one.ids, one.states.tolist(), strict=True))

    return list(map(table, timelines))


def both_outcomes(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plain_columns, "read_columns", lambda *_: False)
        by_rows = outcome(path)
    return outcome(path), by_rows


@settings(max_examples=250, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.lists(
        st.fixed_dictionaries({name: st.sampled_from(cells) for name, cells in USUAL.items()}), min_size=1, max_size=8
    ),
    st.lists(st.sampled_from([(name, cell) for name, cells in ODD.items() for cell in cells]), max_size=3),
    st.sampled_from(["\n", "\r\n"]),
)
def test_both_readers_agree(tmp_path, rows, oddities, end):
    for place, (name, cell) in enumerate(oddities):
        rows[place // 2 % len(rows)][name] = cell
    path = tmp_path / "history.csv"
    path.write_bytes(end.join([",".join(USUAL), *(",".join(row[name] for name in USUAL) for row in rows), ""]).encode())
    by_columns, by_rows = both_outcomes(path)
    assert by_columns == by_rows


@pytest.mark.parametrize(("other", "orders"), [("1,cuda,a", ["ab", "a"]), ("1,cpu,c", ["cab"])])
def test_rows_of_another_device_or_day_do_not_reorder_the_commits_of_one_day(tmp_path, other, orders):
    path = tmp_path / "history.csv"
    rows = [f"gemv,latency,1,ms,2024-01-0{run}" for run in ("2,cpu,a", other, "2,cpu,b", "2,cpu,a")]
    path.write_text("\n".join(["benchmark,metric,value,unit,timestamp,device,commit", *rows, ""]))
    for timelines in both_outcomes(path):
        assert ["".join(night.commit for night in nights) for _, nights, *_ in timelines] == orders


def test_failures_checks_and_quotes_do_not_cost_the_fast_path(tmp_path):
    path = tmp_path / "history.csv"
    rows = ['"a,b",latency,1,ms,x,', '"a,b",accuracy,0.1,ratio,x,pass', '"a,b",status,,,y,error', "c,latency,OOM,s,y,"]
    path.write_text("\n".join(["benchmark,metric,value,unit,commit,meta.status", *rows, ""]))
    assert plain_columns.read_columns(path, RunTable())
    by_columns, by_rows = both_outcomes(path)
    assert by_columns == by_rows


def test_a_first_benchmark_that_lacks_the_earliest_commit_does_not_move_it_last(tmp_path):
    path = tmp_path / "history.csv"
    rows = ["new,latency,1,ms,b", "old,latency,1,ms,a", "old,latency,1,ms,b"]
    path.write_text("\n".join(["benchmark,metric,value,unit,commit", *rows, ""]))
    for ((_, nights, *_),) in both_outcomes(path):
        assert [night.commit for night in nights] == ["a", "b"]
