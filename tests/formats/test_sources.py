import gzip

import pytest

from bench_ci.formats import collect, table, text
from bench_ci.formats.reading import read_path
from bench_ci.model.results import Results
from bench_ci.model.results_file import dump_results
from bench_ci.store.sources import load_sources
from bench_ci.util.errors import InputError

CSV = "benchmark,metric,value,unit\nb,latency,1,s\n"
NATIVE = dump_results(Results(id="one"))


def test_a_folder_is_searched_by_content(save, tmp_path, caplog):
    save(NATIVE, "a/results")
    save(gzip.compress(NATIVE), "b/c/copy.json.gz")
    save(CSV, "b/numbers.txt")
    save("{", ".draft.json")
    save(dump_results(Results()), ".hidden/results.json")
    save(b"\x89PNG\0\xff", "plot.png")
    save("{started\n", "run.log")
    save("", "empty.log")
    save({"include": [1]}, "plan.json")
    save("| benchmark | metric | value | unit |\n| --- | --- | --- | --- |\n", "summary.md")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert [(results.imported_from, len(results.cases)) for results in read_path(tmp_path)] == [("", 0), ("csv", 1)]
    assert [message.rpartition(": ")[2] for message in caplog.messages] == [str(tmp_path / "plan.json")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bad.json", NATIVE[:-20]),
        ("bad", NATIVE[:-20]),
        ("bad.json", NATIVE[20:]),
        ("bad.csv", b""),
        ("results-20260105-103000-0a1b2c.json", b""),
        ("bad.json", b"{}"),
        ("bad.json", b"\0" * 100),
        ("bad.json", NATIVE.replace(b"bench-ci-results", b"bench-ci-resu1ts")),
        ("bad.json", NATIVE.replace(b'"cases":[]', b'"cases":[1]')),
        ("bad.json.gz", gzip.compress(NATIVE)[:-9]),
        ("bad.txt", CSV.replace("1", "one")),
        ("bad.csv", CSV.replace("value", "valeu")),
    ],
)
def test_a_damaged_file_in_a_folder_is_named(save, tmp_path, name, content):
    save(NATIVE, "good.json")
    path = save(content, name)
    with pytest.raises(InputError) as caught:
        read_path(tmp_path)
    assert str(path) in str(caught.value)


def test_nothing_to_read_is_an_error(save, tmp_path):
    save("words", "notes.txt")
    for source, message in [(tmp_path, "no results in"), (tmp_path / "absent", "cannot read"), ("", "is empty")]:
        with pytest.raises(InputError, match=message):
            load_sources([str(source)])


def test_of_two_copies_the_finished_one_counts(save):
    early = save(dump_results(Results(id="one", finished=False)), "early.json")
    [results] = load_sources([str(early), str(save(NATIVE)), str(early)])
    assert results.finished


def test_size_is_limited_before_and_after_gunzip(refusal, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 2**20)
    large = (CSV + " " * 2**20).encode()
    assert "larger than the limit of 1 MiB" in refusal(large)
    assert "unpacks to more than the limit of 1 MiB" in refusal(gzip.compress(large))


def test_nesting_is_limited_but_brackets_in_text_do_not_count(refusal, cases):
    assert "nested deeper than the limit of 100" in refusal("[" * 1_000_000)
    name = '\\"' + "[" * 200
    assert name in cases([{"name": name, "unit": "s", "value": 1}])


def test_cases_lines_and_columns_are_limited(refusal, monkeypatch):
    assert "more lines than the limit" in refusal(CSV + "\n" * table.MAX_LINES)
    assert "more columns than the limit" in refusal("".join(f"c{i}," for i in range(1000)) + CSV)
    monkeypatch.setattr(collect, "MAX_CASES", 1)
    assert refusal(CSV + "c,latency,1,s\n").startswith("input:3: more cases than the limit")


def test_half_a_character_is_replaced(cases):
    found = cases([{"name": "\ud800 \U0001f600 \\ud800", "unit": "s", "value": 1}])
    assert list(found) == ["\ufffd \U0001f600 \\ud800"]


def test_a_key_with_two_values_is_refused(refusal):
    assert "'value' is given twice" in refusal('[{"name": "a", "unit": "s", "value": 1, "value": 2}]')
