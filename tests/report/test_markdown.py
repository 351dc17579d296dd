import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bench_ci.github.comment import COMMENT_BYTES
from bench_ci.github.step import SUMMARY_BYTES
from bench_ci.model.command import Command
from bench_ci.model.gate_result import GateResult
from bench_ci.model.results import PolicyChange
from bench_ci.model.verdict import Report, Row
from bench_ci.report.markdown import render

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *"`|\\\n\r*_~<>[]()!#$&-=+: 1.",
    "```",
    "</details>",
    "<img src=x>",
    "@team",
    "#12",
    "http://a.b",
    "www.a.b",
    "a",
]


def row(case, verdict="regressed", change=0.1, device="cpu/x86_64/Xeon 1", **fields):
    return Row(case, case, device, "latency", verdict, 1.1e-3, "s", change, change - 0.01, change + 0.01, **fields)


def test_a_wrong_output_leads_the_table_and_is_not_offered_for_accepting():
    wrong = Row("mean", "mean", "cpu/x86_64/Xeon 1", "accuracy", "wrong", reason="differs")
    page = render(GateResult(report=Report([row("mean", reason="slower"), wrong]), proposed=True), COMMENT_BYTES)
    assert page.index("| **wrong** | `mean` | accuracy |") < page.index("| **regressed** |")
    assert "**wrong** `mean`\n\n- accuracy: differs\n- latency: slower\n" in page
    assert "never covers a wrong output" in page


def test_rows_are_not_called_more_where_none_came_before():
    assert "<summary>1 row</summary>" in render(GateResult(report=Report([row("fine", "pass", 0)])), COMMENT_BYTES)


def test_the_verdict_comes_first_then_the_worst_rows_by_device_and_the_rest_is_folded():
    rows = [
        row("fine", "pass", 0),
        row("slow", rerun=Command("compare", ("--case", "slow"))),
        row("slower", change=0.5),
    ]
    rows.append(row("broken", "wrong", device="cuda/A100", reason="differs"))
    page = render(GateResult(report=Report(rows)), COMMENT_BYTES)
    expected = [
        *(
            "## ❌ bench-ci: fail",
            "1 wrong, 2 regressed, 1 pass",
            "### cuda/A100",
            "`broken`",
            "### cpu/x86\\_64/Xeon 1",
        ),
        *("`slower`", "| `slow` | latency | 1.10 ms |  | +10.0% | +9.0% to +11.0% |", "bench-ci compare --case slow"),
        *("<details>", "`fine`", "</details>"),
    ]
    assert sorted(expected, key=page.index) == expected and page.startswith(expected[0])


def everywhere(words, count=1):
    rows = [
        Row(
            words,
            words + "x" * number,
            words,
            words,
            verdict,
            1.0,
            words,
            reason=words,
            rerun=Command(words),
            details=[words],
        )
        for number, verdict in enumerate(["regressed", "pass"] * count)
    ]
    loosened = [PolicyChange(subject=words, change=words)] * count
    accepted = {"accepted_rows": rows[:1], "accepted_policy_changes": loosened, "accepted_by": words}
    return GateResult(report=Report(rows, [words] * count), loosened=loosened, **accepted)


def tokens(result):
    found = PARSER.parse(render(result, COMMENT_BYTES))
    return found, [child for token in found for child in token.children or ()]


@settings(deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map(lambda pieces: "".join(pieces) + "z"))
def test_users_text_stays_text(words):
    (blocks, inline), (plain_blocks, plain_inline) = tokens(everywhere(words)), tokens(everywhere("z"))
    assert [token.type for token in blocks] == [token.type for token in plain_blocks]
    assert [one.type for one in inline if one.type != "text"] == [
        one.type for one in plain_inline if one.type != "text"
    ]
    assert not [one.content for one in inline if one.type == "text" and re.search(r"[@#]\w|://|www\.", one.content)]


@pytest.mark.parametrize("limit", [5000, COMMENT_BYTES, SUMMARY_BYTES])
@pytest.mark.parametrize(("words", "count"), [("name", 2500), ("🔥`|" * 3000, 200)], ids=["many", "long"])
def test_it_always_fits_and_says_what_is_left_out(limit, words, count):
    page = render(everywhere(words, count), limit, "Commit abc.")
    assert len(page.encode()) <= limit
    assert page.count("<details>") == page.count("</details>")
    assert "more." in page and page.endswith("Commit abc.</sub>\n")


def test_nothing_measured_is_said():
    page = render(GateResult(report=Report()), COMMENT_BYTES)
    assert "bench-ci: fail" in page and "Nothing was measured" in page
