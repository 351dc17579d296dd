"""The pages show what `history` finds, and lead from each finding to an action. All of it at a phone's width too."""

import hashlib
import re
from urllib.parse import urlencode

import pytest
from browsing import PHONE, copied, settled, text
from helpers import bench_ci
from made_up import XEON, record
from made_up_nights import night, noisy, write_csv

from bench_ci.model.device import Device
from bench_ci.model.results import Measurement
from bench_ci.model.results_file import write_results

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]
H100 = Device(kind="cuda", arch="H100", name="H100")
COMMITS = [hashlib.sha1(bytes(number)).hexdigest() for number in range(40)]
CRASH = {"status": "error", "reason": "out of memory"}


def published(folder, runs):
    for number, results in enumerate(runs):
        write_results(results, folder / f"results/{number}.json")
    site = bench_ci("dashboard", "results", "--out", "site", cwd=folder, env={"GITHUB_SERVER_URL": ""})
    assert site.code == 0, site.err
    return (folder / "site").as_uri()


def chart(case, metric="latency"):
    return "chart?" + urlencode({"device": XEON.id, "case": case, "metric": metric})


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """bert and gpt2 slow down at night 30, and vit from 12 to 22. The GPU misses the last night."""
    runs, inductor = [], {"backend": "inductor"}
    for number, (slow, fixed) in enumerate(
        zip(noisy(40, at30=0.5), noisy(40, seed=1, at12=0.25, at22=-0.2), strict=True)
    ):
        work = {"work": f"net.py:forward 1 {'aaaa' if number < 30 else 'bbbb'}\naten::mm {2 + (number >= 30)} cccc"}
        cpu = [
            *(record(name, latency=4e-3, peak_memory=2e6) for name in ("bert", "gpt2", "resnet")),
            record("bert", inductor, work, latency=1e-3 * slow, peak_memory=1e6),
            record("gpt2", inductor, latency=0.5e-3 * slow),
            record("resnet", inductor, CRASH if number >= 35 else {}, latency=1e-4),
            record("vit", latency=1e-3 * fixed),
            record("broken", fields=CRASH),
            record("rewritten", latency=1 + (number >= 15), fields={"definition": str(number >= 15)}),
        ]
        gpu = [record("bert", latency=1e-5), record("resnet", inductor, latency=5e-3)]
        fields = {"revision": {"commit": COMMITS[number]}, "job": {"repository": "org/models"}}
        fields["suites"] = dict.fromkeys(("bert", "gpt2"), "huggingface") | {"resnet": "timm"}
        runs += [night(number, *cpu, **fields), *[night(number, *gpu, device=H100, **fields)] * (number < 39)]
    folder = tmp_path_factory.mktemp("project")
    return published(folder, runs), bench_ci("history", "results", "--json", cwd=folder)


@pytest.fixture
def show(visit, project, screen):
    return lambda view="": visit(view, project[0], **screen)


def test_the_pages_have_exactly_the_alerts_of_history(show, project):
    page = show("alerts")
    facts = [line.split(" · ") for line in page.locator("section > p.faint").all_inner_texts()]
    expected = [(f"Since {alert['commit'][:10]}", alert["status"]) for alert in project[1].json["alerts"]]
    assert sorted((line[0][:16], line[-1].split()[0]) for line in facts) == sorted(expected) and len(expected) == 5
    for verdict in ("regressed", "missing", "error"):
        page = show(f"series?status={verdict}&metric=latency")
        listed = page.locator("td:first-child a").all_inner_texts()
        assert sorted(listed) == sorted(row["case"] for row in project[1].rows(verdict=verdict))


def test_a_device_that_missed_a_night_comes_first_and_has_no_pass_rate(show):
    page = show()
    assert text(page, "h3") == "cuda/H100 stopped reporting"
    assert "Pass rate 0% 0 of 2, 2 missing" in text(page, ".devices section:has-text('H100')")


def test_models_that_are_gone_count_against_the_pass_rate(visit, screen, tmp_path):
    runs = [night(n, *(record(f"model{place}") for place in range(9 if n < 11 else 1))) for n in range(12)]
    page = visit("", published(tmp_path, runs), **screen)
    assert (text(page, "h1"), text(page, "h3")) == (
        "▲ 1 open alert",
        "model1, model2, model3 and 5 more stopped reporting",
    )
    assert "Pass rate 11% 1 of 9, 8 missing" in text(page)
    page.click("nav >> text=Series")
    assert (text(page).count("∅ missing"), text(page, "tbody").count("steady")) == (8, 1)
    assert bench_ci("history", "results", cwd=tmp_path).code == 1


@pytest.mark.parametrize(
    ("a", "b", "reading"),
    [
        (11, 12, "worse, lasting"),
        (5, 17, "worse, lasting"),
        (17, 5, "better, lasting"),
        (21, 22, "better, lasting"),
        (11, 25, "no lasting change"),
        (13, 20, "no lasting change"),
    ],
)
def test_two_commits_around_a_regression_that_was_fixed(show, a, b, reading):
    assert reading in text(show(f"commits?q=vit&a={COMMITS[a][:7]}&b={COMMITS[b][:7]}"), "tbody")


def test_a_recovery_is_dated_at_the_night_that_fixed_it(show):
    said = text(show(f"alert?commit={COMMITS[12]}"))
    assert f"Since {COMMITS[12][:10]}, 2025-01-13 · 1 change · recovered at {COMMITS[22][:10]}, 2025-01-23" in said


def test_a_suspicion_is_shown_and_fails_nothing(visit, screen, tmp_path):
    values = enumerate(noisy(30, at29=0.5))
    root = published(
        tmp_path, [night(n, record(latency=value), revision={"commit": COMMITS[n]}) for n, value in values]
    )
    page = visit("", root, **screen)
    assert (text(page, "h1"), text(page, "h3")) == ("? No open alerts, but 1 suspected", "gemv may have regressed")
    assert "Pass rate 100%" in text(page) and not page.locator(".bad, .open").count()
    page.click("h3 a")
    assert f"bench-ci compare gemv --base {COMMITS[28][:10]} --head {COMMITS[29][:10]}" in text(page)
    page.click("nav >> text=Commits")
    assert "worse, suspected" in text(page, "tbody") and "lasting" not in text(page, "tbody")
    done = bench_ci("history", "results", cwd=tmp_path)
    assert done.code == 0 and done.out.startswith("Suspected at") and "0 open, 1 suspected, 0 closed" in done.out


def test_a_metric_of_the_users_own_is_charted_like_any_other(visit, screen, tmp_path):
    name, runs = "<img src=x> `hit` rate", [night(number, record()) for number in range(20)]
    for results, value in zip(runs, noisy(20, at12=-0.3), strict=True):
        results.cases[0].measurements.append(Measurement(metric=name, value=value, unit="<b>", better="higher"))
    page = visit("commits?a=c5&b=c15", published(tmp_path, runs), **screen)
    assert name in text(page, "tbody tr") and "▲ worse, lasting" in text(page, "tbody tr")
    page.click("td a")
    assert f"{name}, higher is better" in text(page) and " <b>" in text(page)
    assert (page.locator("canvas").count(), page.locator("img, b").count()) == (1, 0)


def test_a_crashed_or_stale_value_is_never_the_best(show):
    rows = text(show("devices"), "tbody")
    assert "★" not in rows and "100 µs" in rows and "10.0 µs" in rows and "✕ error" in rows and "∅ missing" in rows


def test_a_case_that_has_always_failed_is_a_series(show):
    page = show("series?q=broken")
    assert "✕ error" in text(page, "tbody")
    page.click("td a")
    assert "never given a value" in text(page) and "out of memory" in text(page) and "bench-ci run broken" in text(page)


def test_a_short_hash_opens_the_alert_and_each_case_has_its_commands(show):
    good, bad = COMMITS[29:31]
    page = show(f"alert?commit={bad[:7].upper()}")
    assert re.fullmatch("(bert and gpt2|gpt2 and bert) regressed", text(page, "h1"))
    for name in ("bert", "gpt2"):
        card, case = page.locator(f"section:has(h3:has-text('{name}'))"), f"'{name}[backend=inductor]'"
        assert copied(page, card.get_by_label("rerun")) == f"bench-ci run {case}"
        bisect = copied(page, card.get_by_label("find the commit"))
        assert bisect == f"bench-ci bisect {case} --good {good[:10]} --bad {bad[:10]}"
    assert [copied(page, card.get_by_label(end)) for end in ("last good", "first bad")] == [good, bad]
    address = card.get_by_text("The commits between").get_attribute("href")
    assert address == f"https://github.com/org/models/compare/{good}...{bad}"
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def test_copying_works_where_the_page_is_not_secure(show):
    page = show(f"alert?commit={COMMITS[30]}")
    page.evaluate("navigator.clipboard.writeText = undefined")
    assert copied(page, page.get_by_label("last good").first) == COMMITS[29]


def test_imported_history_says_what_bisecting_needs(visit, screen, tmp_path):
    source = write_csv(tmp_path / "h.csv", {"gemv": noisy(20, at12=0.5)})
    assert bench_ci("dashboard", source, "--out", tmp_path / "site").code == 0
    said = text(visit("alert?commit=c12", (tmp_path / "site").as_uri(), **screen))
    assert "Last good c11" in said and "First bad c12" in said and "Bisecting needs a FILE" in said


def test_the_work_that_changed_stands_beside_the_chart(show):
    said = text(show(chart("bert[backend=inductor]")), ".chart + aside")
    assert "net.py:forward has other code" in said and "aten::mm 2 → 3 calls" in said


@pytest.mark.parametrize(
    ("words", "cases"),
    [("eager bert", 1), ("backend=eager bert", 1), ("inference bert", 2), ("huggingface", 4), ("cuda_graphs", 0)],
)
def test_a_search_knows_the_default_settings(show, words, cases):
    page = show("series?" + urlencode({"q": words, "device": XEON.id, "metric": "latency"}))
    assert page.locator("tbody tr").count() == cases


def test_backends_as_ratios_to_eager(show):
    page = show("backends?" + urlencode({"device": XEON.id}))
    cells = "section:has(h3:text('{}')) td[data-column='{}']".format
    ratios = [float(one.strip()[:-1]) for one in page.locator(cells("huggingface", "inductor")).all_inner_texts()]
    assert ratios == pytest.approx([4 / 1.5, 8 / 1.5], rel=0.03)
    assert float(text(page, cells("huggingface", "Speedup"))[:4]) == pytest.approx((4 * 8) ** 0.5 / 1.5, rel=0.03)
    assert text(page, cells("huggingface", "Memory ratio")).startswith("2.00")
    assert text(page, cells("timm", "Pass rate")) == "0% 0 of 1" and "✕ error" in text(page, cells("timm", "inductor"))
    assert not re.search(r"\d", text(page, cells("timm", "Speedup")))


def test_a_chart_continues_across_a_redefinition(show):
    page = show(chart("rewritten"))
    assert page.evaluate("charts[0].plot.data[1]") == [1] * 15 + [2] * 25
    assert "◇ benchmark redefined" in text(page, ".key")


def nights_shown(page):
    scale = settled(page).evaluate("charts[0].plot.scales.x")
    return round(scale["min"] + 0.7), round(scale["max"] - 0.7)


def test_a_phone_zooms_by_pinching_and_by_buttons(visit, project):
    page = visit(chart("vit"), project[0], **PHONE)
    box, fingers = page.locator(".u-over").bounding_box(), page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 20), ("touchMove", 50), ("touchMove", 80), ("touchEnd", 0)):
        points = [{"x": box["x"] + box["width"] / 2 + side * apart, "y": box["y"] + 99} for side in (-1, 1) if apart]
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert nights_shown(page) == (15, 24)
    for name, shown in (
        ("Show all runs", (0, 39)),
        ("Zoom in", (20, 39)),
        ("Earlier", (10, 29)),
        ("Zoom out", (0, 39)),
    ):
        page.get_by_label(name).tap()
        assert nights_shown(page) == pytest.approx(shown, abs=1)


def test_a_small_phone_has_readable_axes_and_every_tab(visit, project):
    page = visit(chart("vit"), project[0], **PHONE | {"viewport": {"width": 320, "height": 560}})
    dates, amounts = page.evaluate("charts[0].plot.axes.map((axis) => axis._values.filter(Boolean))")
    assert len(dates) >= 3 and dates[0] == "Jan 1\n2025" and len(set(amounts)) == len(amounts) >= 3
    for tab in page.locator("nav a").all():
        box = tab.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 320 and box["height"] >= 44
        tab.tap()
        assert settled(page).evaluate("document.documentElement.scrollWidth") == 320
        assert tab.get_attribute("aria-current") == "page"
