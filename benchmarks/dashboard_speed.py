"""How soon each view of a large dashboard is drawn, in a new tab of headless Chromium.

python benchmarks/dashboard_speed.py  (after .ci/browser-tier, on an idle machine)
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from made_up_history import suite, write_csv
from playwright.sync_api import Browser, sync_playwright

VIEWS = ("", "series", "chart?device=cpu/x86_64&case=kernel0[width=1]&metric=latency", "commits", "devices")
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]


def seconds(browser: Browser, address: str) -> float:
    page = browser.new_page()
    started = time.perf_counter()
    page.goto(address)
    page.wait_for_selector("main[aria-busy=false] .card")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    taken = time.perf_counter() - started
    page.close()
    return taken


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        source, site = Path(scratch) / "history.csv", Path(scratch) / "site"
        write_csv(suite(2000, 365), source)
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "bench_ci", "dashboard", source, "--out", site], check=True)
        size = sum(file.stat().st_size for file in site.rglob("*"))
        print(f"written in {time.perf_counter() - started:.1f} s, {size / 1e6:.1f} MB")
        chromium = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for view in VIEWS:
            times = [seconds(chromium, f"{site.as_uri()}/index.html#/{view}") for _ in range(3)]
            print(f"{view.partition('?')[0] or 'overview'}: {statistics.median(times):.2f} s, at most {max(times):.2f}")
