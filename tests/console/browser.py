"""Debian's Chromium, as a person who notices every error."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support import tools

PATIENCE = 90_000
_NO_GPU = ["--disable-gpu", "--disable-software-rasterizer"]  # emulating one costs more than the pages do
expect.set_options(timeout=PATIENCE)


@contextmanager
def chromium():
    """Playwright runs an event loop in this thread, so no fixture may keep it past its module."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tools.find("chromium"), args=_NO_GPU)
        yield browser
        browser.close()


@contextmanager
def tab(browser, url, *, elsewhere="", **options):
    """A new visitor. The test fails on an error in the console, a dialog, or a request to any other host."""
    context = browser.new_context(base_url=url, **{"viewport": {"width": 1360, "height": 900}, **options})
    context.set_default_timeout(PATIENCE)
    page, faults = context.new_page(), []
    known = (f"{url}/", "data:", *([f"{elsewhere}/"] if elsewhere else []))

    def fault(text):
        if not (elsewhere and page.url.startswith(elsewhere)):
            faults.append(f"{page.url}: {text}")

    page.on("console", lambda message: message.type == "error" and fault(message.text))
    page.on("pageerror", fault)
    page.on("dialog", lambda dialog: (fault(f"a dialog opened: {dialog.message}"), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(known) or fault(f"it loaded {request.url}"))
    try:
        yield page
    finally:
        context.close()
    assert faults == []


def fill(page, **fields):
    for name, value in fields.items():
        page.locator(f"form [name='{name}']:visible").first.fill(value)


def _click(control):
    """A click waits only for the next page to begin, and the theme shows that before its last scripts have run."""
    control.click()
    control.page.wait_for_load_state()


def press(page, name):
    _click(page.get_by_role("button", name=name, exact=True).first)


def follow(page, name, within="#main"):
    _click(page.locator(within).get_by_role("link", name=name).first)


def visit(page, name, section=""):
    """By the sidebar, in which some sections are folded."""
    link = page.locator("#nav-sidebar a", has=page.get_by_text(name, exact=True))
    page.wait_for_load_state()
    expect(page.locator("#nav-sidebar")).to_be_visible()
    if section and not link.is_visible():
        page.locator("#nav-sidebar h2", has_text=section).click()
    _click(link)


def sees(page, text, within="#page"):
    expect(page.locator(within)).to_contain_text(text)
