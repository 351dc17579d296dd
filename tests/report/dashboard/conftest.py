import shutil

import pytest
from browsing import PHONE, settled
from helpers import bench_ci, write
from made_up import XEON, record
from made_up_nights import night, noisy

from bench_ci.model.device import Device
from bench_ci.model.results_file import write_results

ARM = Device(kind="cpu", arch="arm64", name="Neoverse")
HOSTILE = '</script><img src=x onerror="window.hacked=1">&#?'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """On the Xeon gemv slows down at c20 and conv crashes at c28. There are enough others for several pages."""
    folder = tmp_path_factory.mktemp("dashboard")
    for number, gemv in enumerate(noisy(30, at20=0.5)):
        crash = {"status": "error", "reason": HOSTILE} if number >= 28 else {}
        xeon = [
            record(latency=gemv / 1e3, speedup=8.0, compilation_time=10.0),
            record("conv", fields=crash),
            record(HOSTILE, speedup=2.0, compilation_time=20.0),
            record("__proto__", latency=1 + (number >= 15), fields={"definition": str(number >= 15)}),
        ]
        software = {"torch": "2.9" if number < 20 else "2.10"}
        write_results(night(number, *xeon, software=software), folder / f"results/x{number}.json")
        others = [record(f"other{place}") for place in range(210)]
        write_results(night(number, record(latency=3e-3), *others, device=ARM), folder / f"results/a{number}.json")
    target = "{benchmark: gemv, metric: latency, value: 1.1, unit: ms}"
    write(folder / "matrices/targets/xeon.yaml", f"device: {{name: {XEON.name}}}\ntargets: [{target}]")
    assert bench_ci("dashboard", "results", "--out", "site", cwd=folder).code == 0
    return folder / "site"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("`make test-browser` installs Chromium")
    playwright = pytest.importorskip("playwright.sync_api", reason="`make test-browser` installs Playwright")
    with playwright.sync_playwright() as driver:
        # No name resolves, so neither the site nor Chromium itself can reach beyond this machine.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        started = driver.chromium.launch(executable_path=chromium, args=[offline, "--disable-quic"])
        yield started
        started.close()


@pytest.fixture(params=[{}, PHONE], ids=["desktop", "phone"])
def screen(request):
    return request.param


@pytest.fixture
def visit(browser, site):
    """Any error in a page, and any request beyond the site, fails the test."""
    problems, pages = [], []

    def open_page(view="", root=None, **options):
        root = root or site.as_uri()
        page = browser.new_page(**options)
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith((root, "data:")) or problems.append(request.url))
        page.goto(f"{root}/index.html#/{view}")
        return settled(page)

    open_page.problems = problems
    yield open_page
    for page in pages:
        page.close()
    assert not problems
