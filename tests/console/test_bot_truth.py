"""In a browser: the bot's pages say what happened, why nothing did, and say it in words."""

import re

import pytest
from playwright.sync_api import expect

from gitea_agent.models import Delivery, Repository, Turn
from tests.console.browser import chromium, fill, follow, press, sees, tab
from tests.console.test_bot_pages import page_of

pytestmark = pytest.mark.needs("chromium")

#: The page's text, without what it sets as code, and without what people typed.
_PROSE = """() => {
    const content = document.querySelector("#content").cloneNode(true);
    const others = "code, pre, script, style, textarea, .c-prose, [class*=material]";
    content.querySelectorAll(others).forEach((each) => each.remove());
    return content.textContent;
}"""
_CODES = re.compile(r"\b[a-z]+(?:_[a-z]+)+\b|\b(?:task|control)\.[a-z]+|\bslug\b|[{\[]\s*[\"']")


def test_an_admin_learns_what_happened_and_why_nothing_did(live_server, world, as_root):
    """One story, since each test would start a browser. The ORM cannot run beside it, so the rows come first."""
    tasks, repository = world.tasks, world.repository
    held, unpushed = tasks["succeeded"], world.task("queued")
    unpushed.effects.create(repository=repository, number=unpushed.number, key="other", kind="push", state="refused")
    unpushed.state, unpushed.notes = "succeeded", ["The branch is protected."]
    unpushed.save()
    Turn.objects.update(profile="careful", provider="local", model="big-model")
    world.delivery("ignored", Delivery.Reason.OWN_COMMENT, text="The bot's echo.")
    world.delivery("ignored", Delivery.Reason.QUOTED_MENTION, text="> @bot a quoted request", comment_id=7)
    repository.schedules.create(name="weekly", cron="0 3 * * 1", zone="UTC", request="Tidy up.")
    world.count_tasks_past_midnight()
    Repository.objects.update(daily_tasks=8, file={"review": {"paths": [{"glob": "a", "instructions": "Look."}]}})
    names = ("task", "delivery", "repository", "model", "provider/add", "budget")
    lists = [f"/admin/gitea_agent/{name}/" for name in names]
    pages = [*lists, *map(page_of, [tasks["retry_wait"], tasks["blocked_workspace"], world.ignored, repository])]
    cookie = {"name": "samovar_session", "value": as_root.session.session_key, "url": live_server.url}

    with chromium() as browser, tab(browser, live_server.url) as page:
        page.context.add_cookies([cookie])

        def search(path, term):
            page.goto(path)
            fill(page, q=term)
            page.keyboard.press("Enter")
            expect(page.locator("#result_list tbody tr")).to_have_count(1)

        # A refusal is shown, and uses nothing up.
        page.goto(page_of(world.held))
        sees(page, "please look into this")
        press(page, "Admit")
        sees(page, "The repository has reached its limit of tasks a day.")
        sees(page, "held for an admin", "#state")
        press(page, "Dismiss")
        sees(page, "The request is turned down. The bot will say so on the issue.")

        # A stale button says that it changed nothing.
        page.goto(page_of(repository))
        sees(page, "8 of 8 a day", "#today")
        sees(page, "Every Monday at 03:00", "#schedules")
        other = page.context.new_page()
        other.goto(page_of(repository))
        press(other, "Pause")
        sees(other, "acme/shop is now paused.")
        other.close()
        press(page, "Pause")
        sees(page, "Nothing was changed. acme/shop is already paused.")

        # A task is no success while its change is held or unpushed, and its page has the bot's comments.
        search(lists[0], f"task {held.pk}")
        sees(page, "change held", "#result_list")
        follow(page, held.title, "#result_list")
        sees(page, "careful", "#facts")
        sees(page, "big-model", "#facts")
        press(page, "Reject")
        sees(page, "change rejected", "#state")
        sees(page, "不会被推送", "#ending")
        page.goto(page_of(unpushed))
        sees(page, "change not pushed", "#state")
        sees(page, "The branch is protected.", "#ending")

        # The deliveries hide the bot's own, and a link finds its comment.
        page.goto(lists[1])
        expect(page.locator("#result_list")).not_to_contain_text("The bot's echo.")
        follow(page, "Show them too")
        sees(page, "The bot's echo.", "#result_list")
        search(lists[1], f"{repository.url}/issues/12#issuecomment-7")
        sees(page, "a quoted request", "#result_list")
        sees(page, "only in a quote", "#result_list")

        # No code stands in for words, and the words follow the reader's language.
        for path in pages:
            page.goto(path)
            assert _CODES.findall(page.evaluate(_PROSE)) == [], path
        page.context.set_extra_http_headers({"Accept-Language": "zh-CN"})
        page.goto(lists[0])
        sees(page, "等待重试", "#result_list")
