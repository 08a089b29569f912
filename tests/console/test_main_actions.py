"""In a browser, the main action of each page that the first ten minutes do not reach."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from capabilities.models import Approval
from samovar.core.models import Tenant
from tests.console.access import tab_to, violations
from tests.console.browser import chromium, fill, follow, press, sees, tab, visit
from tests.support.waiting import until

pytestmark = pytest.mark.needs("chromium")


@pytest.fixture
def console(live_server, world, root, as_root):
    """The ORM refuses to run beside Playwright's event loop, so only the pages can tell what happened."""
    cookie = {"name": "samovar_session", "value": as_root.session.session_key, "url": live_server.url}

    @contextmanager
    def opened():
        with chromium() as browser, tab(browser, live_server.url) as page:
            page.context.add_cookies([cookie])
            page.goto("/admin/")
            yield page

    return opened


def open_row(page, text):
    page.locator("#result_list tbody tr", has_text=text).get_by_role("link").first.click()


def test_what_needs_a_person_is_seen_to_from_the_home_page(console):
    with console() as page:
        for need, control in [
            ("held request", "Dismiss"),
            ("held push", "Release"),
            ("workspace blocked", "Unblock"),
            ("failed", "Retry"),
            ("approval", "Reject"),
        ]:
            page.locator("#needs a", has=page.get_by_text(need, exact=True)).click()
            press(page, control)
            visit(page, "Home")
            expect(page.locator("#needs").get_by_text(need, exact=True)).to_have_count(0)
        visit(page, "Audit trail", "Team")
        sees(page, "The change to CI has been read.", "#result_list")


def test_a_held_change_is_rejected_and_a_removal_is_asked_about(console):
    with console() as page:
        page.locator("#needs a", has=page.get_by_text("held push", exact=True)).click()
        sees(page, "change held", "#state")
        press(page, "Reject")
        sees(page, "change rejected", "#state")
        sees(page, "The bot will say so on the issue.")

        visit(page, "Members", "Team")
        open_row(page, "wei")
        press(page, "Remove from the tenant")
        sees(page, "wei will lose access")
        press(page, "Yes, remove them")
        sees(page, "wei is no longer a member.")


def test_sessions_are_ranked_filtered_shared_reindexed_and_forgotten(console):
    with console() as page:
        visit(page, "Search")
        fill(page, query="how to round totals")
        page.get_by_text("Best matches").click()
        expect(page.locator("a.m-hit").first).to_be_visible()
        expect(page).to_have_url(re.compile("mode=ranked"))
        page.get_by_text("Filters").click()
        page.locator("[name=tool]").select_option("codex")
        expect(page.locator("a.m-hit")).to_have_count(0)
        page.locator("[name=tool]").select_option(label="Claude Code")
        page.locator("a.m-hit").first.click()
        press(page, "Save sharing")
        sees(page, "Sharing was changed.")

        visit(page, "Search index")
        press(page, "Reindex")
        sees(page, "The index is being built again.")

        visit(page, "Recall")
        open_row(page, "acme/shop")
        follow(page, "Delete")
        press(page, "Yes, I’m sure")
        follow(page, "Add")
        page.locator("[name=project]").select_option(label="acme/shop")
        press(page, "Save")
        sees(page, "Everything that is shared with the tenant", "#result_list")

        visit(page, "All sessions")
        open_row(page, "Why are totals")
        page.get_by_text("Forget this session").click()
        press(page, "Forget it")
        visit(page, "Search")
        sees(page, "There are no sessions to search yet.")


def test_what_is_typed_before_the_search_script_has_loaded_is_searched_for(console):
    with console() as page:
        held = []
        page.route(re.compile(r"/search[.\w]*\.js$"), lambda route: held.append(route))
        page.goto("/admin/memory_search/session/search/", wait_until="commit")
        fill(page, query="rounded")
        until(lambda: page.title() and held, "the script to be asked for")[0].continue_()
        sees(page, "rounded", "#memory-results mark")


def test_the_page_of_a_running_approval_follows_it_to_its_end(console, as_root):
    path = f"/admin/t/default/capabilities/approval/{Approval.objects.get().pk}/change/"
    Approval.objects.update(state="running")
    running = as_root.get(path).text
    Approval.objects.update(state="succeeded")
    with console() as page:
        page.route(f"**{path}", lambda route: route.fulfill(body=running, content_type="text/html"), times=1)
        page.goto(path)
        sees(page, "succeeded", "#state")


def test_a_token_is_viewed_as_replaced_and_revoked(console):
    with console() as page:
        visit(page, "Catalogue")
        page.get_by_label("View as").select_option(label="laptop (ann)")
        press(page, "Show")
        sees(page, "hidden", "tr:has(code:text-is('memory.search'))")

        visit(page, "Tokens")
        open_row(page, "laptop")
        press(page, "Replace the secret")
        sees(page, "smv_", "#secret")
        press(page, "Revoke")
        sees(page, "Nothing here yet")


def test_profiles_groups_grants_and_clients_are_edited(console):
    with console() as page:
        visit(page, "Agent profiles")
        open_row(page, "careful")
        fill(page, name="thorough")
        press(page, "Save")
        sees(page, "thorough", "#result_list")

        visit(page, "Groups", "Team")
        open_row(page, "web")
        page.get_by_label("wei").check()
        press(page, "Save")
        sees(page, "ann, wei", "#result_list")

        visit(page, "Grants")
        open_row(page, "ci.deploy")
        press(page, "Withdraw")
        sees(page, "Nothing here yet")

        visit(page, "OAuth clients", "Machine")
        open_row(page, "An editor")
        follow(page, "Delete")
        press(page, "Yes, I’m sure")
        sees(page, "Nothing here yet")


def test_a_double_click_sends_a_form_once(console):
    with console() as page:
        visit(page, "Tokens")
        follow(page, "Add token")
        fill(page, name="twice")
        page.locator("[name=user]").select_option("")
        expect(page).to_have_url(re.compile("/admin/t/default/core/token/add/$"))
        sent = page.get_by_role("button", name="Create the token").evaluate(
            """(button) => {
                const sent = [];
                addEventListener("submit", (event) => sent.push(!event.defaultPrevented));
                button.click();
                button.click();
                return sent;
            }"""
        )
        assert sent == [True, False]
        sees(page, "smv_", "#secret")
        sees(page, "finds the sessions that admins find")
        assert violations(page) == []


def test_the_frame_works_by_keyboard(console):
    Tenant.objects.create(slug="other")
    with console() as page:
        keys = page.keyboard

        def use(control, key="Enter"):
            tab_to(page, control)
            assert control.evaluate("(control) => getComputedStyle(control).outlineStyle") == "solid"
            keys.press(key)
            return control

        def button(name):
            return page.get_by_role("button", name=name).first

        assert violations(page) == []  # the walk over every page is on a phone, which has no sidebar
        page.goto("/admin/gitea_agent/task/")
        expect(page.locator("#main")).to_be_visible()
        keys.press("Tab")
        expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()

        chooser = use(button("Samovar default"))
        expect(page.locator(".c-tenants button").first).to_be_focused()
        keys.press("Escape")
        expect(chooser).to_be_focused()
        expect(chooser).to_have_attribute("aria-expanded", "false")

        expect(use(button("Machine"), "Space")).to_have_attribute("aria-expanded", "true")
        tab_to(page, page.get_by_role("link", name="OAuth clients"))
        use(button("Sidebar"))
        expect(page.locator("#nav-sidebar")).to_be_hidden()
        keys.press("Enter")

        filters = use(button("Filters"))
        expect(page.locator("#changelist-filter a").first).to_be_focused()
        assert violations(page) == []
        keys.press("Escape")
        expect(filters).to_be_focused()

        use(page.locator(".action-select").first, "Space")
        tab_to(page, page.locator("#changelist-actions select"))
        keys.press("ArrowDown")
        expect(button("Run")).to_be_visible()
        assert violations(page) == []

        page.set_viewport_size({"width": 390, "height": 800})
        page.locator(".c-skip").focus()
        toggle = use(page.locator("#main").get_by_role("button", name="Sidebar"))
        expect(page.locator("#nav-sidebar :focus")).to_be_visible()
        keys.press("Escape")
        expect(toggle).to_be_focused()
        page.set_viewport_size({"width": 1360, "height": 900})

        page.locator(".c-skip").focus()
        use(page.locator("#nav-sidebar").get_by_role("button", name="admin"))
        expect(button("Light")).to_be_focused()
        use(button("Log out"))
        page.locator("#login-form").wait_for()
        assert violations(page) == []


def test_a_live_page_keeps_the_focus_and_says_when_it_stops_following(console):
    with console() as page:
        page.clock.install()
        page.reload()
        item, notice = page.locator("#needs .c-item").first, page.locator("#stale > :visible")
        item.focus()

        def refresh(until):
            for _round in range(300):
                page.clock.fast_forward(10_000)
                page.wait_for_timeout(300)
                if until():
                    return
            raise AssertionError("the page did not change")

        newer = page.request.get(page.url).text().replace("Running now", "Changed meanwhile")
        page.route(page.url, lambda route: route.fulfill(body=newer, content_type="text/html"))
        refresh(page.get_by_text("Changed meanwhile").count)
        expect(item).to_be_focused()

        page.evaluate("() => { window.realFetch = fetch; window.fetch = () => Promise.reject(new TypeError()); }")
        refresh(notice.count)
        expect(notice).to_contain_text("The server is not answering")
        page.evaluate("() => { window.fetch = realFetch; }")
        refresh(lambda: not notice.count())

        page.unroute(page.url)
        page.context.clear_cookies()
        refresh(notice.filter(has_text="Your session has ended").count)
        expect(notice.locator("time")).to_contain_text(re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S"))
        notice.get_by_role("link", name="Sign in").click()
        expect(page.locator("#login-form [name=next]")).to_have_value("/admin/t/default/")
