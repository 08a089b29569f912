"""Takes the README's picture: the demo's issue on Gitea, in Chromium. Run it as `python -m scripts.picture`.

The check's mark needs a font with emoji, such as Debian's fonts-noto-color-emoji.
"""

import sys
from pathlib import Path

from tests.console.browser import chromium
from tests.support.demo import SCRIPTED, new_demo
from tests.support.waiting import until

PICTURE = Path(__file__).parents[1] / "docs/conversation.png"


def main() -> None:
    with new_demo() as demo:
        demo.start(SCRIPTED, programs=str(Path(sys.executable).parent), terminal=True)
        issue = demo.says(r"Issue: (\S+)\n")[1]
        demo.says("Press Enter to ask for a review")
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1200, "height": 1200}, device_scale_factor=1.5)
            progress = page.get_by_text("so far")
            until(lambda: page.goto(issue) and not progress.count(), "the receipt's last edit", every=2)
            title = page.locator(".issue-title-header").bounding_box()
            answer = page.locator(".timeline-item.comment", has_text="samovar/check").last.bounding_box()
            left, top = title["x"] - 16, title["y"] - 12
            right, bottom = answer["x"] + answer["width"] + 12, answer["y"] + answer["height"] + 4
            page.screenshot(path=PICTURE, clip={"x": left, "y": top, "width": right - left, "height": bottom - top})
        demo.process.terminate()
        demo.end()


if __name__ == "__main__":
    main()
