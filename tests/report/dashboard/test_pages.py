import functools
import re
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from browsing import settled, text
from helpers import bench_ci
from made_up import XEON, record
from made_up_nights import night, noisy, write_csv

from bench_ci.model.results_file import write_results

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]
GEMV = "chart?" + urlencode({"device": XEON.id, "case": "gemv", "metric": "latency"})
VIEWS = ["", "alerts", "alert?commit=c28", "series", "series?q=script", GEMV, "commits?a=c10&b=c29"]
VIEWS += ["backends", "devices"]


def test_the_first_page_says_what_is_wrong(visit):
    page = visit()
    assert text(page, "h1") == "▲ 2 open alerts"
    slowdown = text(page, "section:has-text('Since c20')")
    assert re.search(r"▲ regressed \S+ \S+ 1\.\d\d ms \+[45]\d\.\d%", slowdown) and "torch 2.9 → 2.10" in slowdown
    xeon = text(page, ".devices section:has-text('Xeon')")
    assert "Pass rate 75% 3 of 4" in xeon and "Speedup 4.00×" in xeon and "Compile time 15.0 s" in xeon  # noqa: RUF001
    page.click("text=gemv regressed")
    assert "bench-ci run gemv" in text(page)
    page.click("h3 a")
    assert page.url.endswith(GEMV)
    page.go_back()
    assert text(page, "h1") == "gemv regressed"


def test_a_series_has_its_band_target_and_changes(visit):
    page = visit(GEMV)
    assert "target 1.10 ms" in text(page) and "c20, 2025-01-21 ▲ regressed" in text(page)
    bands = page.evaluate("noiseBands(DATA.series.find((one) => one.target))")
    assert [(band["start"], band["end"], round(band["low"] * 1e3, 1)) for band in bands] == [(0, 20, 1), (20, 30, 1.5)]
    page.hover(".u-over")
    assert re.search(r"c1[45], 2025-01-1[56]", text(page, ".u-legend"))
    page.click("summary")
    page.wait_for_selector("details tbody")
    assert page.locator("details tbody tr").count() == 30


def test_search_and_filters_are_in_the_address(visit):
    page = visit("series")
    assert "Page 1 of 5" in text(page)
    page.get_by_label("Search").press_sequentially("GEMV xeon")
    page.get_by_label("State").select_option("regressed")
    assert text(page, ".results").startswith("1 series")
    page.reload()
    assert text(page, ".results").startswith("1 series") and page.get_by_label("Search").input_value() == "GEMV xeon"


def test_two_commits_side_by_side(visit):
    page = visit("commits?a=c10&b=c29")
    assert text(page, "tbody tr").endswith("1.00 ms ✕ error")
    assert "▲ worse, lasting" in text(page, "tbody tr:nth-child(2)")
    page.get_by_label("Search").fill("proto")
    assert text(page, "tbody").endswith("1.00 s 2.00 s ◇ redefined")


def test_devices_side_by_side(visit):
    row = text(visit("devices?q=gemv"), "tbody")
    assert row.startswith("gemv 3.00 ms") and "★ best ▲ regressed" in row


def test_names_stay_text(visit):
    page = visit("series?q=script")
    page.click("td a")
    assert text(page, "h1").startswith("</script><img") and page.locator("canvas").count() == 1
    for view in [*VIEWS, "commits?a=<img src=x>", "series?metric=<img src=x>"]:
        page.evaluate("(view) => { location.hash = `/${view}` }", view)
        assert settled(page).locator("img").count() == 0
    assert page.evaluate("window.hacked") is None


def test_every_view_fits_a_phone_in_the_dark(visit):
    page = visit(viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 19, 23)"
    for view in VIEWS:
        page.evaluate("(view) => { location.hash = `/${view}` }", view)
        assert settled(page).evaluate("document.documentElement.scrollWidth") <= 360, view


@pytest.mark.parametrize("view", ["nowhere", "chart?case=gone", "alert?commit=gone", "constructor"])
def test_a_stale_address_says_so(visit, view):
    assert text(visit(view), "h1").startswith("There is no such")


def test_it_works_below_a_servers_root(visit, site):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert visit(GEMV, f"http://127.0.0.1:{server.server_port}/site").locator("canvas").count() == 1
        finally:
            server.shutdown()


def test_lost_values_are_reported(visit, site, tmp_path):
    shutil.copytree(site, tmp_path / "site", ignore=shutil.ignore_patterns("values-*"))
    assert "could not be loaded" in text(visit(GEMV, (tmp_path / "site").as_uri()))
    visit.problems.clear()


def test_a_single_run_is_shown_and_not_called_fine(visit, tmp_path):
    assert bench_ci("dashboard", write_csv(tmp_path / "h.csv", {"gemv": [1]}), "--out", tmp_path / "site").code == 0
    page = visit(root=(tmp_path / "site").as_uri())
    assert "too few runs" in text(page, "h1")
    for view in ("Commits", "Devices", "Series"):
        page.click(f"nav >> text={view}")
        assert "1.00 ms" in text(page, "tbody")
    page.click("td a")
    assert settled(page).locator("canvas").count() == 1


def test_a_count_is_charted_with_its_steps_and_explains_an_alert(visit, tmp_path):
    for number, latency in enumerate(noisy(30, at20=0.5)):
        counts = {"python_calls": 100 if number < 12 else 120 if number < 20 else 180} if number >= 5 else {}
        write_results(night(number, record(latency=latency, **counts)), tmp_path / f"results/{number}.json")
    assert bench_ci("dashboard", "results", "--out", "site", cwd=tmp_path).code == 0
    root = (tmp_path / "site").as_uri()
    overview = text(visit(root=root))
    assert "1 open alert" in overview and "python_calls 120 → 180 at c20" in overview
    chart = text(visit(GEMV.replace("latency", "python_calls"), root))
    assert re.search(r"Newest steps .* c20, \S+ 120 180 \+50.0% c12, \S+ 100 120 \+20.0% Commands", chart)
    assert "counted" in chart and "nine in ten" not in chart
    assert "100 120 +20.0% more work" in text(visit("commits?a=c11&b=c12", root), "tbody tr")
