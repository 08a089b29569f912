"""`samovar demo`, installed from a wheel and run outside the checkout. `Demo.end` checks that nothing is left."""

import re
import shutil
import signal

import httpx2
import pytest

from tests.support import tools
from tests.support.demo import SCRIPTED, WITH_A_PROVIDER, new_demo
from tests.support.model import API_KEY, say
from tests.support.packages import assert_serves_pages, copy_repository, install, wheel_of
from tests.support.server import signed_in
from tests.support.waiting import until


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    return install(wheel_of(copy_repository(tmp_path_factory.mktemp("source")), folder), folder)


@pytest.fixture
def demo():
    with new_demo() as demo:
        yield demo


def is_answer(comment):
    return "<!-- samovar:final " in comment["body"]


@pytest.mark.needs("gitea")
def test_an_ordinary_user_is_led_through_it_in_a_terminal_and_ends_it_with_ctrl_c(demo, programs):
    demo.hand_to_an_ordinary_user(programs.parent, tools.ROOT)
    own = {"SAMOVAR_HOME": str(demo.home / "samovar"), "SAMOVAR_DATABASE_URL": "nonsense", "SAMOVAR_PUBLIC_URL": "?"}
    demo.start(SCRIPTED, programs=programs, terminal=True, **own)
    gitea, password = demo.says(r"Gitea: +(\S+)/user/login \(user alice, password (\S+)\)").groups()
    console, admins_password = demo.says(r"Console: (\S+)/ \(user admin, password (\S+)\)").groups()

    demo.says("Press Enter to ask for a review")
    with httpx2.Client(base_url=f"{gitea}/api/v1/repos/alice/shop/", auth=("alice", password), timeout=60) as shop:
        [pull] = shop.get("pulls").json()
        assert (pull["user"]["login"], pull["title"]) == ("bot", "[Scripted model] Print cents with two digits")
        assert "+expect 1205 12.05" in shop.get(f"pulls/{pull['number']}.diff").text
        assert shop.get(f"commits/{pull['head']['sha']}/status").json()["state"] == "success"

        # The description still asks for the fix, which must not make the script play it again.
        shop.post("issues/1/comments", json={"body": "@bot what is this?"}).raise_for_status()
        answers = until(lambda: [each for each in shop.get("issues/1/comments").json() if is_answer(each)][1:])
        assert "I only know the demo's two requests" in answers[0]["body"]
    assert "samovar/check: success" in demo.output
    assert "登录" in assert_serves_pages(console)

    demo.press_enter("ask for a review")
    demo.says(r"On line 2 of discount.sh:\n.*\[Scripted model\] Dividing first")
    demo.press_enter("see an approval")
    demo.says("Press Enter to approve it")
    with signed_in(console, admins_password) as browser:
        [held] = browser.get("/api/v1/approvals/").json()["results"]
        csrf = {"X-CSRFToken": browser.cookies["samovar_csrf"]}
        browser.post(f"/api/v1/approvals/{held['id']}/reject/", json={}, headers=csrf).raise_for_status()
    demo.press_enter("approve it")
    demo.says("The call's state is now: rejected")
    demo.press_enter("search")
    demo.says("Press Enter to end the demo and remove everything")
    assert "Refunded" not in demo.output
    assert "The customer was charged twice" in demo.output and "丢了前导零" in demo.output

    with signed_in(console, admins_password) as browser:
        links = set(re.findall(r"http://\S+", demo.output))
        assert {link: browser.get(link).status_code for link in links} == dict.fromkeys(links, 200)
        [added] = browser.get("/api/v1/audit/", params={"action": "upstream.added"}).json()["results"]
        assert (added["username"], added["tokenName"]) == ("admin", "demo")
    assert {address.ip for address in demo.listening()} == {"127.0.0.1"}
    demo.process.send_signal(signal.SIGINT)
    assert demo.end() == 128 + signal.SIGINT


@pytest.mark.needs("gitea")
def test_without_a_terminal_it_runs_through_and_uses_the_given_provider(demo, programs, model, tmp_path):
    shutil.copy(tools.find("gitea"), tmp_path)  # where only this user can reach it, as in a home
    model.on("please fix this", say("I would \x1b[31mrather not."))
    command = f"{WITH_A_PROVIDER} --base-url {model.url} --api responses"
    demo.start(command, programs=f"{programs}:{tmp_path}", SAMOVAR_MODEL_KEY=API_KEY)
    assert demo.end() == 0, demo.output
    assert {request.headers["Authorization"] for request in model.requests} == {f"Bearer {API_KEY}"}
    for said in ("rather not.", "there is no pull request", "Refunded", "charged twice", "The demo has ended"):
        assert said in demo.output
    for unsaid in ("Scripted", "Press Enter", "\x1b", API_KEY):
        assert unsaid not in demo.output


def test_a_gitea_that_fails_to_start_is_quoted(demo, programs):
    broken = demo.folder / "gitea"
    broken.write_text("#!/bin/sh\nsleep 600 &\necho 'the disk is full'\nexit 3\n")
    broken.chmod(0o755)
    demo.start(SCRIPTED, programs=f"{programs}:{demo.folder}")
    assert demo.end() == 1
    assert "Gitea ended with status 3.\nthe disk is full" in demo.output


def test_without_gitea_it_says_how_to_install_one(demo, programs):
    (demo.folder / "git").symlink_to(shutil.which("git"))
    demo.start(SCRIPTED, PATH=f"{programs}:{demo.folder}")
    assert demo.end() == 1
    assert "there is none on PATH" in demo.output and "https://dl.gitea.com/gitea/" in demo.output
