"""Reading the dashboard in a browser."""

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}


def settled(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector("main[aria-busy=false]")
    return page


def text(page, selector="main"):
    return " ".join(settled(page).locator(selector).first.inner_text().split())


def copied(page, button):
    """What pressing it puts on the clipboard."""
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button.click()
    button.filter(has_text="Copied").wait_for()
    return page.evaluate("navigator.clipboard.readText()")
