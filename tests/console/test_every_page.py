"""Every page in a browser: in Chinese, in the dark, on a phone, by keyboard, and full of markup."""

import os
import re
from pathlib import Path

import pytest
from django.utils.translation import trans_real

from tests.console.access import keyboard_faults, violations
from tests.console.browser import chromium, tab
from tests.console.routes import pages
from tests.console.world import MARKUP

pytestmark = pytest.mark.needs("chromium")

PHONE = {"viewport": {"width": 390, "height": 800}, "locale": "zh-CN", "color_scheme": "dark"}
#: A time of day, with its date, that does not go on to name its zone.
BARE_TIME = re.compile(r"\d[ 日]+\d\d?:\d\d(?::\d\d)?(?![\d:]| ?(?:cst|utc|z|[-+.]\d))")
#: A folder in which to leave a picture of each page.
SCREENSHOTS = os.environ.get("SAMOVAR_TEST_SCREENSHOTS")


@pytest.fixture
def untranslated(monkeypatch):
    """The texts for which no catalogue had Chinese: ours, Django's or the theme's."""
    missed, gettext = set(), trans_real.DjangoTranslation.gettext

    def noting(self, message):
        translated = gettext(self, message)
        is_english = translated == message and re.search("[A-Za-z]", message)  # a language's own name may not be
        if self.language() == "zh-hans" and is_english and message not in self._catalog:
            missed.add(message)
        return translated

    monkeypatch.setattr(trans_real.DjangoTranslation, "gettext", noting)
    return missed


def test_no_page_has_an_error_an_english_text_or_a_barrier(live_server, furnish, as_root, untranslated):
    paths = pages(furnish(markup=MARKUP))
    paths["delete"] = paths["capabilities_group_change"].replace("/change/", "/delete/")
    cookie = {"name": "samovar_session", "value": as_root.session.session_key, "url": live_server.url}
    seen, faults = [], []

    with chromium() as browser, tab(browser, live_server.url, timezone_id="Asia/Shanghai", **PHONE) as page:
        page.goto("/")
        page.context.add_cookies([cookie])
        for name, path in paths.items():
            if name.endswith("_add") and page.request.head(path).status == 403:
                continue
            assert page.goto(path).ok, path
            page.locator("#rest .opblock-tag" if name == "api-reference" else "#main").first.wait_for()
            seen.append(name)
            shown = page.locator("body").inner_text().lower()
            found = [f"in English: {text}" for text in untranslated.copy() if text.lower()[:60] in shown]
            untranslated.clear()
            if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                found.append("wider than the screen")
            if SCREENSHOTS:
                page.screenshot(path=Path(SCREENSHOTS, f"{name}.png"), full_page=True)
            found += [f"a time without its zone: {time}" for time in BARE_TIME.findall(shown)]
            faults += [f"{name}: {each}" for each in (*found, *violations(page), *keyboard_faults(page))]

    assert len(seen) > 50
    assert not faults, "\n".join(faults)
