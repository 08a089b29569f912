"""A backup taken under load, and what a team finds after restoring it, with real servers."""

import itertools
import shutil
import threading
import zipfile
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from memory_search.tests.logs import claude_log
from tests.support.bot import FIXED, Bot, fix, propose, reply
from tests.support.model import Gate, ScriptedModel, say, shell, tool
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea", "postgres", "git-lfs")

WORKFLOW = ".gitea/workflows/ci.yml"
LFS = {"calc.py": "def total(prices):\n    return int(sum(prices))\n", ".gitattributes": "*.bin filter=lfs -text\n"}


def hits(bot, query):
    found = bot.api("GET", "memory/search/", query=query)["hits"]
    return [(hit["sessionId"], hit["seq"], hit["text"]) for hit in found]


def kept(bot, story):
    """What must be the same wherever the backup is restored."""
    return {
        "tasks": [bot.tasks(issue)[0] for issue in (story.done, story.held)],
        "tokens": [row for row in bot.api("GET", "tokens/")["results"] if row["name"] == "tests"],
        "hits": [hits(bot, query) for query in ("订单 超时", "mend the rounding")],
    }


@contextmanager
def writing(bot):
    """Each group comes with an audit row, in one transaction."""
    stop, made = threading.Event(), []

    def write():
        for number in itertools.takewhile(lambda _: not stop.wait(0.05), itertools.count()):
            made.append(bot.rest.post("/api/v1/groups/", json={"name": f"load{number}", "members": []}).status_code)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        until(lambda: made)
        yield made
    finally:
        stop.set()
        writer.join()


@pytest.fixture(scope="module")
def story(installing, gitea, tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("story"), ScriptedModel()
    with installing() as samovar:
        bot = Bot(samovar, gitea, model)
        samovar.start()
        repo = bot.repo(LFS, parallel=3)
        story = SimpleNamespace(bot=bot, repo=repo, file=folder / "backup.zip", logs=folder / "logs")
        story.done, story.held, story.running, story.later, story.missed = (repo.issue() for _ in range(5))
        claude_log(story.logs, "orders", "订单服务为什么超时", "连接池太小")
        bot.api("POST", "memory/sources/", path=str(story.logs))

        gate = Gate(reply("Finished after the backup."))
        model.on("take your time", shell("echo not saved > draft.txt"), gate, say("Done."))
        story.running.say("@bot take your time")
        gate.wait()  # before there is a session to recall, whose cue would choose another script
        story.reviewed, reviewing = repo.pull({"extra.py": "x = 1\n"}), Gate(tool("gitea.review", body="Right."))
        model.on("look it over", reviewing, say("Done."))
        story.reviewed.say("@bot look it over")
        reviewing.wait()
        bot.ask(story.done, "mend the rounding", *fix())
        change = shell(f"mkdir -p .gitea/workflows && echo 'on: push' > {WORKFLOW} && echo weights > model.bin")
        bot.ask(story.held, "add a workflow", change, propose("Add CI"), reply())
        until(lambda: all(kept(bot, story)["hits"]), "the sessions to be indexed")
        story.kept = kept(bot, story)

        [workspace] = [
            path.parent for path in samovar.home.glob("gitea/repositories/*/conversations/*/files/model.bin")
        ]
        (workspace / "notes.txt").write_text("half\n")

        with writing(bot) as story.writes:
            samovar.run("backup", story.file)

        gate.open()
        reviewing.open()
        assert {bot.task(issue)["state"] for issue in (story.running, story.reviewed)} == {"succeeded"}
        assert bot.ask(story.later, "asked after the backup", reply("Answered once."))["state"] == "succeeded"
        story.later.say("@bot retry")
        until(story.later.notices)
        # The backup knows nothing of that task, so only this server can fold its receipt.
        live = "SELECT 1 FROM gitea_agent_livereceipt JOIN gitea_agent_effect e ON e.id = effect_id WHERE number = ?"
        until(lambda: not bot.query(live, story.later.number), "the last receipt to be folded")
        samovar.kill()
        shutil.rmtree(samovar.home)
    story.missed.say("@bot asked while it was down")
    model.on("asked while it was down", reply("Back again."))
    yield story
    model.close()


@contextmanager
def restored(story, installing, *roles, **environment):
    bot, lost = story.bot, story.bot.samovar
    with installing(**environment) as samovar:
        samovar.env |= {name: lost.env[name] for name in ("PATH", "MODEL_API_KEY")}
        samovar.port, samovar.url = lost.port, lost.url  # where Gitea's webhook points
        (samovar.home / "secret.key").unlink()
        if environment:
            for file in samovar.home.glob("samovar.db*"):
                file.unlink()
        samovar.run("restore", story.file)
        samovar.start(*(f"--role={role}" for role in roles), wait=False).wait("web")
        yield bot, samovar


def every(bot, url):
    while url:
        page = bot.rest.get(url).json()
        yield from page["results"]
        url = page["next"]


def assert_consistent(bot, story):
    groups = list(every(bot, "/api/v1/groups/"))
    audited = [row for row in every(bot, "/api/v1/audit/") if row["action"] == "group.saved"]
    assert set(story.writes) == {201}
    assert 0 < len(groups) == len(audited) < len(story.writes)


def test_postgresql_gets_the_same_tasks_tokens_and_search_results(story, installing, migrated_postgresql):
    """Under a new secret key, too."""
    environment = {"SAMOVAR_DATABASE_URL": migrated_postgresql(), "SAMOVAR_SECRET_KEY": "another key " * 6}
    with restored(story, installing, "web", **environment) as (bot, _):
        assert kept(bot, story) == story.kept
        assert_consistent(bot, story)
        assert bot.api("POST", "groups/", name="new", members=[])["id"] > 1
        # The webhook's secret is one of those that were encrypted anew.
        story.done.say("Thanks.")
        bot.delivery(story.done, reason="no_mention")


def comments_on(issue):
    """A receipt is edited while its task runs, so only its first line counts."""
    return [each.partition("\n")[0] if "<!-- samovar:receipt " in each else each for each in issue.said_by_bot()]


def test_an_empty_home_goes_on_where_the_backup_ended_and_repeats_nothing(story, installing):
    answered = (story.done, story.held, story.running, story.reviewed, story.later)
    said = {issue: comments_on(issue) for issue in answered}
    asked = len(story.bot.model.requests)
    with restored(story, installing) as (bot, samovar):
        assert kept(bot, story) == story.kept
        assert_consistent(bot, story)

        assert [bot.task(issue)["state"] for issue in (story.running, story.missed)] == ["cancelled", "succeeded"]
        assert bot.task(story.reviewed)["state"] == "cancelled"
        assert len(story.repo.api("GET", f"/pulls/{story.reviewed.number}/reviews")) == 1
        assert bot.tasks(story.later) == []
        until(lambda: 'samovar_comments_unsent{tenant="default"} 0.0' in bot.rest.get("/metrics").text)
        folded = "giteabot: received\n\n<!--"
        until(lambda: all(each.startswith(folded) for issue in said for each in issue.receipts()), "folded receipts")
        assert {issue: comments_on(issue) for issue in said} == said
        assert (len(story.missed.receipts()), len(story.missed.finals())) == (1, 1)
        assert all("asked while it was down" in request.prompt for request in bot.model.requests[asked:])

        # The thread, which Codex finds under its new path.
        again = bot.ask(story.done, "what did you do?", reply("That."))
        assert again["threadId"] == story.kept["tasks"][0]["threadId"]
        assert "sed -i s/int/round/" in bot.model.asked("what did you do?")[0].text
        until(lambda: hits(bot, "what did you do"), "the thread's log to be followed here")
        assert hits(bot, "mend the rounding")[-1] == story.kept["hits"][1][-1]

        # The unpushed work: a change that was held, with its LFS file, and what a person left in a workspace.
        bot.control(f"tasks/{story.kept['tasks'][1]['id']}/release")
        assert bot.task(story.held, 2)["state"] == "succeeded"
        mended, added = (f"samovar/issue-{issue.number}" for issue in (story.done, story.held))
        assert story.repo.read("calc.py", mended) == FIXED
        assert [story.repo.read(path, added) for path in (WORKFLOW, "model.bin")] == ["on: push\n", "weights\n"]
        [saved] = samovar.home.glob("gitea/repositories/*/conversations/*/host.git/refs/saved/backup")
        assert story.repo.git(saved.parents[2], "show", "refs/saved/backup:notes.txt") == "half"

        claude_log(story.logs, "refunds", "the refund job is stuck")
        until(lambda: hits(bot, "refund job"), "the log folder to be followed here")


def test_the_backup_leaves_out_what_can_be_rebuilt(story):
    names = zipfile.ZipFile(story.file).namelist()
    assert story.file.stat().st_mode & 0o777 == 0o600
    assert [name for name in names if "mirror.git/objects" in name or "index-" in name or ".sqlite" in name] == []
