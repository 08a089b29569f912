"""Takes the manual's pictures from the demo, in Chromium. Run it as `python -m scripts.picture`.

The check's mark needs a font with emoji, such as Debian's fonts-noto-color-emoji.
"""

import sys
from pathlib import Path

from playwright.sync_api import Browser

from tests.console.browser import chromium
from tests.support.demo import SCRIPTED, new_demo
from tests.support.waiting import until

DOCS = Path(__file__).parents[1] / "docs"


def conversation(browser: Browser, issue: str) -> None:
    page = browser.new_page(viewport={"width": 1200, "height": 1200}, device_scale_factor=1.5)
    progress = page.get_by_text("so far")
    until(lambda: page.goto(issue) and not progress.count(), "the receipt's last edit", every=2)
    title = page.locator(".issue-title-header").bounding_box()
    answer = page.locator(".timeline-item.comment", has_text="samovar/check").last.bounding_box()
    left, top = title["x"] - 16, title["y"] - 12
    right, bottom = answer["x"] + answer["width"] + 12, answer["y"] + answer["height"] + 4
    clip = {"x": left, "y": top, "width": right - left, "height": bottom - top}
    page.screenshot(path=DOCS / "conversation.png", clip=clip)


def home(browser: Browser, console: str, password: str) -> None:
    page = browser.new_page(viewport={"width": 1360, "height": 980})
    page.goto(console)
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", password)
    page.keyboard.press("Enter")
    page.get_by_text("shop.refund").first.wait_for()
    page.wait_for_load_state("networkidle")
    page.screenshot(path=DOCS / "home.png")


def main() -> None:
    with new_demo() as demo, chromium() as browser:
        demo.start(SCRIPTED, programs=str(Path(sys.executable).parent), terminal=True)
        console, password = demo.says(r"Console: (\S+) \(user admin, password (\S+)\)").groups()
        issue = demo.says(r"Issue: (\S+)\n")[1]
        demo.says("Press Enter to ask for a review")
        conversation(browser, issue)
        demo.press_enter("ask for a review")
        demo.press_enter("see an approval")
        demo.says("Press Enter to approve it")
        home(browser, console, password)
        demo.process.terminate()
        demo.end()


if __name__ == "__main__":
    main()
