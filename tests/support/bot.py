"""The whole bot: an installation, a Gitea and a scripted model, joined as a user would join them."""

import sqlite3
from contextlib import closing

from tests.support import tools
from tests.support.model import say, shell, tool
from tests.support.waiting import until

FINAL_STATES = {
    *("succeeded", "succeeded_with_rest_fallback", "waiting_user"),
    *("failed", "failed_reply", "cancelled", "aborted"),
}
FIXED = "def total(prices):\n    return round(sum(prices))\n"


def reply(body="Done."):
    return tool("gitea.reply", body=body)


def propose(title="Round totals", body="They were cut off."):
    return tool("gitea.propose_change", title=title, body=body)


def fix():
    """The steps of a turn that mends ``calc.py``."""
    return [shell("sed -i s/int/round/ calc.py"), propose(), reply("Fixed the rounding."), say("All done.")]


class Bot:
    def __init__(self, samovar, gitea, model, name="scripted"):
        self.samovar, self.gitea, self.model = samovar, gitea, model
        samovar.env |= model.configure(samovar.home / "codex", name)
        samovar.env["PATH"] += f":{tools.ROOT / 'gitea/bin'}"  # for git-lfs
        self.token = samovar.token("tests", "operator")
        self.rest = samovar.client(self.token)
        #: Where Samovar is told to find Gitea.
        self.gitea_url = gitea.url
        self._keys = 0
        self._profiles = {}

    def api(self, method, path, /, **fields):
        options = {"params": fields} if method == "GET" else {"json": fields}
        response = self.rest.request(method, f"/api/v1/{path}", **options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    def connect(self, repo, *, webhooks=True, **settings):
        """Through REST, which spares each test the start of a command."""
        fields = {"url": self.gitea_url, "token": self.gitea.tokens["bot"], "language": "en", "webhooks": webhooks}
        self.api("POST", "gitea/repositories/connect/", repositories=[repo.name], **fields)
        repo.id = next(
            row["id"] for row in self.api("GET", "gitea/repositories/")["results"] if row["name"] == repo.name
        )
        if settings:
            self.set(repo, **settings)
        return repo

    def repo(self, files=None, **settings):
        return self.connect(self.gitea.repo(files), **settings)

    def set(self, repo, **settings):
        return self.api("PATCH", f"gitea/repositories/{repo.id}/", **settings)

    def commit_file(self, repo, text, by="alice"):
        """Commit a good ``.gitea/samovar.toml`` that says something new, and wait until it is in force."""
        stored = lambda: self.query("SELECT file FROM gitea_agent_repository WHERE id = ?", repo.id)  # noqa: E731
        before = stored()
        repo.commit({".gitea/samovar.toml": text}, by=by)
        until(lambda: stored() != before, "the file to be read")

    def profile(self, name, **fields):
        """Make or change an agent profile, and return its name."""
        if name in self._profiles:
            self.api("PATCH", f"profiles/{self._profiles[name]}/", **fields)
        else:
            self._profiles[name] = self.api("POST", "profiles/", name=name, **fields)["id"]
        return name

    def query(self, sql, *values):
        """Straight from the database, so that watching costs the server nothing."""
        with closing(sqlite3.connect(self.samovar.home / "samovar.db", timeout=60)) as database, database:
            return database.execute(sql, values).fetchall()

    def control(self, path):
        self._keys += 1
        return self.api("POST", f"gitea/{path}/", reason="A test.", idempotencyKey=f"key-{self._keys}")

    def tasks(self, thread):
        """Oldest first."""
        return self.api("GET", "gitea/tasks/", repository=thread.repo.name, number=thread.number)["results"][::-1]

    def task(self, thread, nth=1, *, states=FINAL_STATES):
        """Wait until the nth task of the thread is in one of ``states``."""

        def found():
            task = next(iter(self.tasks(thread)[nth - 1 :]), None)
            if task and task["state"] not in states:
                assert task["state"] not in FINAL_STATES, f"the task ended: {task}"
                return None
            return task

        return until(found, f"task {nth} of #{thread.number} to be {states}", every=0.4, timeout=300)

    def report(self, task):
        return self.api("GET", f"gitea/tasks/{task['id']}/report/")

    def deliveries(self, thread):
        return self.api("GET", "gitea/deliveries/", repository=thread.repo.name, number=thread.number)["results"][::-1]

    def delivery(self, thread, **wanted):
        """Wait for a delivery with those fields."""
        matching = lambda: [row for row in self.deliveries(thread) if wanted.items() <= row.items()]  # noqa: E731
        try:
            return until(matching, every=0.4)[-1]
        except AssertionError:
            raise AssertionError(f"no delivery has {wanted}: {self.deliveries(thread)}") from None

    def ask(self, thread, cue, *steps, by="bob"):
        """Mention the bot, let the model answer with ``steps``, and return the task once it has ended."""
        nth = len(self.tasks(thread)) + 1
        self.model.on(cue, *steps)
        thread.say(f"@bot {cue}", by=by)
        return self.task(thread, nth)

    def join(self, thread, text, by="bob"):
        """Mention the bot during a turn, and return the comment once Codex has been given it."""
        comment = thread.say(text, by=by)
        self.told(thread)
        return comment

    def told(self, thread):
        given = "state = 'queued' AND hearing = 'told'"
        sql = f"SELECT 1 FROM gitea_agent_task WHERE repository_id = ? AND number = ? AND {given}"
        until(lambda: self.query(sql, thread.repo.id, thread.number), "the turn to be given the mention")

    def outputs(self, cue):
        """What the tools of the last turn with that cue gave the model."""
        return [request for request in self.model.asked(cue) if cue in request.request][-1].outputs
