from helpers import bench_ci
from made_up import XEON, record
from made_up_nights import night, noisy

from bench_ci.model.answer import Answer, RangeAnswer
from bench_ci.store.answers import read_answers, write_answers
from bench_ci.store.writing import upload


def test_answers_keep_their_order_reach_a_copy_and_are_missed_when_damaged(tmp_path):
    store, copy = str(tmp_path / "store"), str(tmp_path / "copy")
    upload([night(number, record(latency=value)) for number, value in enumerate(noisy(8))], store)
    names = {"device": XEON.id, "case": "gemv", "metric": "latency", "good": "c6", "bad": "c7"}
    answers = [RangeAnswer(**names, answer=Answer(outcome=outcome)) for outcome in ("inconclusive", "confirmed")]
    for one in answers:
        write_answers(store, [one])
    assert bench_ci("upload", store, "--store", copy).code == 0
    assert read_answers(copy) == (answers, [])
    assert "confirmed by a paired rerun" in bench_ci("history", copy).out

    max((tmp_path / "copy/answers").iterdir()).write_text("[]")
    done = bench_ci("history", copy)
    assert done.code == 1 and "is damaged; delete it" in done.out
