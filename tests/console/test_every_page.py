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
        if self.language() == "zh-hans" and translated == message and message not in self._catalog:
            missed.add(message)
        return translated

    monkeypatch.setattr(trans_real.DjangoTranslation, "gettext", noting)
    return missed


@pytest.mark.timeout(900)
def test_no_page_has_an_error_an_english_text_or_a_barrier(live_server, furnish, as_root, untranslated):
    paths = pages(furnish(markup=MARKUP))
    cookie = {"name": "samovar_session", "value": as_root.session.session_key, "url": live_server.url}
    too_wide, seen, english, barriers = [], [], set(), []

    with chromium() as browser, tab(browser, live_server.url, timezone_id="Asia/Shanghai", **PHONE) as page:
        page.goto("/")
        page.context.add_cookies([cookie])
        for name, path in paths.items():
            if name.endswith("_add") and page.request.head(path).status == 403:
                continue
            assert page.goto(path).ok, path
            page.locator("#main").wait_for()
            seen.append(name)
            shown = page.locator("body").inner_text().lower()
            english |= {(name, text) for text in untranslated.copy() if text.lower()[:60] in shown}
            untranslated.clear()
            if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                too_wide.append(name)
            if SCREENSHOTS:
                page.screenshot(path=Path(SCREENSHOTS, f"{name}.png"), full_page=True)
            found = [*BARE_TIME.findall(shown), *violations(page), *keyboard_faults(page)]
            barriers += [f"{name}: {each}" for each in found]

    assert len(seen) > 50 and too_wide == []
    assert not english, sorted(english)
    assert not barriers, "\n".join(barriers)
