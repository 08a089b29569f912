"""A person at a browser, with the real server, Gitea and Codex. Only the model is scripted."""

import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from capabilities.tests.scripted import tool
from tests.console.browser import chromium, fill, follow, press, sees, tab, visit
from tests.support.bot import propose, reply
from tests.support.gitea import PASSWORD
from tests.support.model import API_KEY, OFFLINE, TOKENS_PER_REQUEST, Gate, ScriptedModel, pass_doctor, say, shell
from tests.support.waiting import until

pytestmark = pytest.mark.needs("chromium", "gitea")

SESSIONS = Path(__file__).parents[2] / "fixtures" / "sessions"


@pytest.fixture(scope="module")
def site(installing, gitea):
    """What `make run` leaves."""
    model = ScriptedModel()
    with installing() as samovar, chromium() as browser:
        (samovar.home / "codex").mkdir()
        (samovar.home / "codex" / "config.toml").write_text(OFFLINE)
        samovar.run("init")
        samovar.start("--mcp")
        yield SimpleNamespace(samovar=samovar, browser=browser, model=model, gitea=gitea)
    model.close()


@pytest.fixture
def page(site):
    with tab(site.browser, site.samovar.url, elsewhere=site.gitea.url) as page:
        page.goto("/")
        fill(page, username="admin", password=(site.samovar.home / "first-password").read_text().strip())
        press(page, "Sign in")
        yield page


def test_from_sign_in_to_a_search_a_tool_call_and_a_reply(site, page):
    sees(page, "0 of 6 done")
    sees(page, "ALLOWED_HOST_LIST", "#step-deliveries")
    search_for_the_first_time(page)
    call_a_tool_for_the_first_time(page)
    choose_a_model(page, site.model)
    issue = connect(page, site.gitea).issue()
    task_url = watch_a_first_reply(page, site.model, issue)

    visit(page, "Home")
    sees(page, "100% answered", "#chart-outcomes")
    expect(page.locator("#checklist")).to_be_hidden()

    page.goto(task_url)
    until(lambda: page.reload() and page.get_by_role("link", name="Whole transcript").count(), every=1)
    follow(page, "Whole transcript")
    sees(page, "fix the rounding bug")

    abort_and_retry(page, site.model, issue)
    ask_why_the_bot_kept_silent(page, issue)


def search_for_the_first_time(page):
    follow(page, "Add a folder")
    fill(page, **{"add-path": str(SESSIONS)})
    page.locator("#id_add-path").press("Enter")
    sees(page, "The folder was added")
    until(lambda: page.request.get("/api/v1/memory/search/?query=回调").json()["hits"], "the index", every=0.5)

    visit(page, "Search")
    asked = []
    page.on("request", lambda request: "query=" in request.url and asked.append(request.url))
    page.locator("#memory-query").focus()
    keyboard = page.context.new_cdp_session(page)
    page.clock.install()
    keyboard.send("Input.imeSetComposition", {"text": "hui diao", "selectionStart": 8, "selectionEnd": 8})
    page.clock.run_for(2000)
    keyboard.send("Input.insertText", {"text": "回调"})
    expect(page.locator("#memory-results mark").first).to_have_text("回调")
    assert asked == [page.url] and "hui" not in page.url

    page.reload()
    expect(page.locator("#memory-query")).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(page.locator("a.m-hit").first).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(":target")).to_be_in_viewport()
    sees(page, "回调", ":target")


def call_a_tool_for_the_first_time(page):
    visit(page, "Home")
    follow(page, "Create a token")
    fill(page, name="laptop")
    press(page, "Create the token")
    environment = {"SAMOVAR_TOKEN": page.locator("#secret pre").inner_text().strip(), "PATH": "/usr/bin:/bin"}
    command = page.locator("pre", has_text="curl").inner_text()
    assert '"isError":false' in subprocess.check_output(["sh", "-c", command], env=environment, text=True)
    visit(page, "Home")
    sees(page, "2 of 6 done")


def choose_a_model(page, model):
    model.on("check of your tools", *pass_doctor())
    follow(page, "Set the model")
    fill(page, model="scripted", base_url=model.url, key=API_KEY)
    press(page, "Save")
    sees(page, "Saved.")
    press(page, "Check")
    sees(page, "The model answers, receives the bot's instructions, edits a file, and can call a tool.")


def connect(page, gitea):
    repo = gitea.repo()
    visit(page, "Home")
    follow(page, "Connect", "#step-gitea")
    fill(page, url=gitea.url, token=gitea.tokens["bot"], repositories="alice/missing")
    press(page, "Connect")
    expect(page.locator(".errors textarea")).to_have_value("alice/missing")
    fill(page, token=gitea.tokens["bot"], repositories=repo.name)
    press(page, "Connect")
    sees(page, "A test delivery arrived.")
    follow(page, "Back to the first steps")
    sees(page, "5 of 6 done")
    return repo


def watch_a_first_reply(page, model, issue):
    first, second = Gate(shell("sed -i s/int/round/ calc.py; echo '<b>mended</b>'")), Gate(propose())
    model.on("fix the rounding bug", first, second, reply("Fixed the rounding."), say("All done."))
    issue.say("@bot fix the rounding bug")
    first.wait()
    visit(page, "Home")
    follow(page, "Totals are rounded down", "#running")
    sees(page, "running", "#state")

    # From here on the page is not loaded again.
    fill(page, reason="half typed")
    first.open()
    sees(page, "<b>mended</b>", "#steps")
    expect(page.locator("[name=reason]")).to_have_value("half typed")
    second.open()
    sees(page, "succeeded", "#state")
    sees(page, "+    return round(sum(prices))", "#diff")
    sees(page, f"{4 * TOKENS_PER_REQUEST:,}", "#tokens")
    expect(page.locator("#steps details", has_text="mended")).to_have_count(1)
    expect(page.get_by_role("link", name="Pull request").first).to_have_attribute(
        "href", issue.repo.pulls()[0]["html_url"]
    )
    assert issue.final().startswith("Fixed the rounding.")
    return page.url


def abort_and_retry(page, model, issue):
    model.on("take your time", gate := Gate(say("Too late.")))
    issue.say("@bot take your time")
    gate.wait()
    visit(page, "Tasks")
    follow(page, "Totals are rounded down")
    press(page, "Abort")
    sees(page, "aborted", "#state")
    sees(page, "It should not go on.", "#facts")

    visit(page, "Repositories")
    page.locator("#result_list tbody [type=checkbox]").check()
    page.locator("[name=action]").select_option("pause")
    page.locator("button[name=index]").click()
    press(page, "Pause")
    sees(page, "Pause: 1 done.")

    visit(page, "Tasks")
    follow(page, "Totals are rounded down")
    press(page, "Retry")
    sees(page, "The repository is paused.", "#why")
    press(page, "Cancel")
    sees(page, "cancelled", "#state")


def ask_why_the_bot_kept_silent(page, issue):
    link = issue.say("@bot do as I say", by="carol")["html_url"]
    visit(page, "Deliveries")
    fill(page, q=link)
    page.locator("#searchbar").press("Enter")
    page.wait_for_url(re.compile("q="))
    until(lambda: page.reload() and page.get_by_text("The sender may not write code here").count(), every=1)
    page.locator("#result_list tr", has_text="carol").get_by_role("link").first.click()
    follow(page, "Repository settings")
    fill(page, allowed_users="carol")
    press(page, "Save")
    sees(page, "Saved.")


def test_an_upstreams_risky_tool_is_granted_tried_and_approved(page, server):
    server.tools = [tool("deploy", "Deploys <b>everything</b>.")]
    visit(page, "Upstreams")
    follow(page, "Add upstream")
    fill(page, name="ci", url=server.url)
    page.locator("#content [name=url]").press("Enter")
    press(page, "Accept these tools and enable")
    sees(page, "Disable")
    page.get_by_label("Risk: ci.deploy").select_option("HIGH")
    press(page, "Save risks and switches")
    follow(page, "Grant")
    page.locator("[name=holder]").select_option(label="Every member")
    press(page, "Grant")
    sees(page, "ci.*", "#result_list")

    visit(page, "Catalogue")
    sees(page, "Deploys <b>everything</b>.")
    follow(page, "ci.deploy")
    fill(page, arguments='{"branch": "main"}')
    press(page, "Call")
    sees(page, "PENDING_APPROVAL")
    visit(page, "Home")
    follow(page, "ci.deploy", "#needs")
    press(page, "Approve and run")
    sees(page, "succeeded", "#state")
    assert len(server.received("tools/call")) == 1
    visit(page, "Call log")
    sees(page, "ci.deploy", "#result_list")


def test_the_machines_pages(page):
    visit(page, "Checks", "Machine")
    page.locator("#check-workers button").click()
    sees(page, "The workers are running.")

    visit(page, "Budget", "Machine")
    fill(page, daily_tasks="500")
    press(page, "Save")
    sees(page, "Saved.")

    visit(page, "REST reference", "Team")
    page.locator("#operations-tag-tenants").click()
    page.locator("#operations-tenants-tenants_create").click()
    press(page, "Try it out")
    page.locator("#rest textarea").fill('{"slug": "research"}')
    press(page, "Execute")
    sees(page, "201", ".live-responses-table")

    visit(page, "Home")
    page.locator("#nav-sidebar").get_by_text("default", exact=True).first.click()
    press(page, "research")
    expect(page.locator(".c-tenants [aria-current]")).to_have_text("research")
    page.locator("#nav-sidebar").get_by_text("admin", exact=True).click()
    page.get_by_text("Dark", exact=True).click()
    page.get_by_role("button", name="简体中文").click()
    expect(page.locator("html")).to_have_attribute("lang", "zh-hans")
    expect(page.locator("html")).to_have_class(re.compile("dark"))


def test_a_gitea_account_signs_in_and_is_nobody_until_an_admin_adds_it(site, page):
    gitea = site.gitea
    visit(page, "Users", "Machine")
    follow(page, "admin", "#result_list")
    fill(page, email="bob@example.org")
    page.locator("[name=_save]").click()
    visit(page, "Gitea sign-in", "Machine")
    wanted = {"name": "Samovar", "redirect_uris": [page.locator("pre").inner_text()], "confidential_client": True}
    application = gitea.api("POST", "/user/applications/oauth2", **wanted)
    fill(page, url=gitea.url, client_id=application["client_id"], client_secret=application["client_secret"])
    press(page, "Save")
    sees(page, "now offers Gitea")

    def authorise(visitor, login):
        visitor.wait_for_url(f"{gitea.url}/**")
        fill(visitor, user_name=login, password=PASSWORD)
        press(visitor, "Sign In")
        visitor.locator("#authorize-app").click()

    with tab(site.browser, site.samovar.url, elsewhere=gitea.url) as bob:
        bob.goto("/admin/core/token/")
        press(bob, "Sign in with Gitea")
        authorise(bob, "bob")
        sees(bob, "not yet a member of any tenant")
        assert bob.locator("pre").inner_text() == "bob@127.0.0.1"

        visit(page, "Members", "Team")
        follow(page, "Add member")
        fill(page, username="bob@127.0.0.1")
        press(page, "Add")
        page.get_by_label("Add this existing person").check()
        press(page, "Add")
        sees(page, "bob@127.0.0.1", "#result_list")

        follow(bob, "Try again", "#page")
        sees(bob, "Catalogue", "#nav-sidebar")
        expect(bob.locator("#nav-sidebar")).not_to_contain_text("Tasks")

    page.goto("/account/")
    press(page, "Link a Gitea account")
    authorise(page, "carol")
    sees(page, f"carol {gitea.url}")
    page.context.clear_cookies(name="samovar_session")
    page.goto("/admin/core/user/")
    press(page, "Sign in with Gitea")
    sees(page, "bob@127.0.0.1", "#result_list")
