"""A real Gitea on loopback, with a cast: alice owns, bob writes, carol is an outsider, and ``bot`` is the bot."""

import base64
import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx2

from tests.support import tools
from tests.support.waiting import free_port, until

PASSWORD = "a-password-for-tests-1"
BOT_SCOPES = ["read:user", "write:issue", "write:repository", "write:organization"]
CALC = "def total(prices):\n    return int(sum(prices))\n"
_names = itertools.count(1)

SETTINGS = """\
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {root}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
; A channel can note an item as queued after it was taken. That pull request could then never be merged.
[queue.pr_patch_checker]
TYPE = level
[migrations]
ALLOW_LOCALNETWORKS = true
[webhook]
ALLOWED_HOST_LIST = {allowed_hosts}
DELIVER_TIMEOUT = 60
[log]
LEVEL = Warn
"""


class Gitea:
    """``root`` is its public address, if that differs from ``url``."""

    def __init__(self, root=None, allowed_hosts="loopback"):
        # Not under pytest's folder, which the user that Gitea runs as cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="samovar-gitea-"))
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.root = root or self.url
        self.user = "nobody" if os.geteuid() == 0 else None
        settings = self.folder / "custom" / "conf" / "app.ini"
        settings.parent.mkdir(parents=True)
        run_as = self.user or os.environ["USER"]
        settings.write_text(SETTINGS.format(user=run_as, port=self.port, root=self.root, allowed_hosts=allowed_hosts))
        for path in [self.folder, *self.folder.rglob("*")] if self.user else []:
            shutil.chown(path, self.user)
        self.process = None
        self.tokens = {}
        self.http = httpx2.Client(base_url=f"{self.url}/api/v1", timeout=120)

    def _command(self, *arguments):
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(self.folder), "GITEA_WORK_DIR": str(self.folder)}
        # Each push starts Gitea three times more, as git's hooks, and a fifth of such a start is garbage collection.
        environment |= {"GOGC": "400"}
        return {"args": [tools.find("gitea"), *arguments], "env": environment, "user": self.user, "cwd": self.folder}

    def start(self):
        with (self.folder / "output.log").open("a") as log:
            self.process = subprocess.Popen(**self._command("web"), stdout=log, stderr=log)
        until(self._answers, "Gitea to start")
        if not self.tokens:
            self._cast()
        return self

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "output.log").read_text()
        with suppress(httpx2.TransportError):
            return self.http.get(f"{self.url}/api/healthz").is_success
        return False

    def _cast(self):
        first = ["--username=alice", "--email=alice@example.org", f"--password={PASSWORD}", "--admin"]
        create = self._command("admin", "user", "create", *first, "--must-change-password=false")
        subprocess.run(**create, check=True, capture_output=True)
        self.tokens["alice"] = self.token_of("alice", ["all"])
        for login in ("bob", "carol", "bot"):
            self.add_user(login, BOT_SCOPES if login == "bot" else ["all"])

    def add_user(self, login, scopes=("all",)):
        account = {"username": login, "email": f"{login}@example.org", "password": PASSWORD}
        self.api("POST", "/admin/users", **account, must_change_password=False)
        self.tokens[login] = self.token_of(login, list(scopes))

    def token_of(self, login, scopes):
        wanted = {"name": f"token-{next(_names)}", "scopes": scopes}
        return self.http.post(f"/users/{login}/tokens", json=wanted, auth=(login, PASSWORD)).json()["sha1"]

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def close(self):
        self.stop()
        self.http.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def request(self, method, path, by="alice", **options):
        return self.http.request(method, path, headers={"Authorization": f"token {self.tokens[by]}"}, **options)

    def api(self, method, path, /, by="alice", **fields):
        response = self.request(method, path, by, **({"params": fields} if method == "GET" else {"json": fields}))
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def repo(self, files=None, *, owner="alice", private=False, bot="admin"):
        """A new repository in which bob writes. ``bot`` is the bot's right in it."""
        route = "/user/repos" if owner == "alice" else f"/orgs/{owner}/repos"
        made = self.api("POST", route, name=f"widget{next(_names)}", private=private, default_branch="main")
        repo = Repo(self, made["full_name"])
        for login, permission in {"bob": "write", "bot": bot}.items():
            if permission:
                repo.api("PUT", f"/collaborators/{login}", permission=permission)
        if files != {}:
            repo.commit(files or {"calc.py": CALC})
        return repo


class Repo:
    def __init__(self, gitea, name):
        self.gitea, self.name = gitea, name

    def api(self, method, path="", /, **fields):
        return self.gitea.api(method, f"/repos/{self.name}{path}", **fields)

    def commit(self, files, *, branch="main", new_branch="", by="alice", message="Change files"):
        changes = [
            {"operation": "upload", "path": path, "content": base64.b64encode(text.encode()).decode()}
            for path, text in files.items()
        ]
        fields = {"files": changes, "branch": branch, "new_branch": new_branch, "message": message}
        return self.api("POST", "/contents", by=by, **fields)["commit"]["sha"]

    def read(self, path, ref="main"):
        response = self.gitea.request("GET", f"/repos/{self.name}/media/{path}", params={"ref": ref})
        return response.content.decode() if response.is_success else None

    def branches(self):
        listed = self.git(self.gitea.folder, "ls-remote", "--heads", self.clone_url)
        return {line.partition("refs/heads/")[2]: line.split()[0] for line in listed.splitlines()}

    def issue(self, title="Totals are rounded down", body="", by="bob", **fields):
        return Thread(self, self.api("POST", "/issues", title=title, body=body, by=by, **fields)["number"])

    def pull(self, files, *, branch="feature", by="bob", body=""):
        self.commit(files, new_branch=branch, by=by)
        opened = self.api("POST", "/pulls", title="A change", body=body, head=branch, base="main", by=by)
        return Thread(self, opened["number"])

    def pulls(self):
        return sorted(self.api("GET", "/pulls", state="all"), key=lambda pull: pull["number"])

    def statuses(self, commit):
        """Every one that was ever set, newest first."""
        return [(each["context"], each["status"]) for each in self.api("GET", f"/statuses/{commit}")]

    def catch_up(self, pull):
        """After a push, only the route of one pull request has the new head at once. The others wait for a queue."""

        def is_listed():
            now = self.api("GET", f"/pulls/{pull['number']}")
            listed = {each["number"]: each["head"]["sha"] for each in self.pulls()}
            return now["state"] != "open" or listed[now["number"]] == now["head"]["sha"]

        until(is_listed, "the pushed head")

    def subjects_in(self, pull):
        """Of its commits, oldest first."""
        self.catch_up(pull)
        commits = self.api("GET", f"/pulls/{pull['number']}/commits", stat=False)
        return [each["commit"]["message"].partition("\n")[0] for each in commits[::-1]]

    def changed_in(self, pull):
        self.catch_up(pull)
        return sorted(file["filename"] for file in self.api("GET", f"/pulls/{pull['number']}/files", limit=50))

    @property
    def clone_url(self):
        return f"{self.gitea.url}/{self.name}.git"

    def git(self, folder, *arguments, by="alice"):
        credentials = base64.b64encode(f"{by}:{self.gitea.tokens[by]}".encode()).decode()
        config = {
            "http.extraHeader": f"Authorization: Basic {credentials}",
            "user.name": "alice",
            "user.email": "alice@example.org",
            "filter.lfs.process": "git-lfs filter-process",
            "safe.directory": "*",
        }
        environment = {"PATH": f"{os.environ['PATH']}:{tools.ROOT / 'gitea/bin'}", "GIT_CONFIG_COUNT": str(len(config))}
        for number, (key, value) in enumerate(config.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def clone(self, folder):
        self.git(folder.parent, "clone", "--quiet", self.clone_url, folder.name)
        return folder


class Thread:
    """An issue or a pull request."""

    def __init__(self, repo, number):
        self.repo, self.number = repo, number

    def say(self, body, by="bob"):
        return self.repo.api("POST", f"/issues/{self.number}/comments", body=body, by=by)

    def edit(self, by="bob", **fields):
        return self.repo.api("PATCH", f"/issues/{self.number}", by=by, **fields)

    def review(self, body="", *, event="COMMENT", comments=(), by="bob"):
        return self.repo.api("POST", f"/pulls/{self.number}/reviews", body=body, event=event, comments=comments, by=by)

    def reply_in_code(self, review, body, *, path, new_position, by="bob"):
        place = {"path": path, "line": new_position, "side": "proposed", "reply": review["id"], "origin": "diff"}
        self._in_a_browser(
            f"pulls/{self.number}/files/reviews/comments", by, **place, content=body, single_review="true"
        )

    def edit_in_code(self, comment, body, by="bob"):
        self._in_a_browser(f"comments/{comment['id']}", by, content=body, content_version=0)

    def resolve_in_code(self, comment, by="bob"):
        self._in_a_browser("issues/resolve_conversation", by, comment_id=comment["id"], action="Resolve", origin="diff")

    def delete_in_code(self, comment, by="bob"):
        self._in_a_browser(f"comments/{comment['id']}/delete", by)

    def _in_a_browser(self, page, by, /, **form):
        """For what the API has no route for."""
        with httpx2.Client(base_url=self.repo.gitea.url, timeout=120) as browser:
            browser.post("/user/login", data={"user_name": by, "password": PASSWORD})
            browser.get("/user/settings/appearance")
            response = browser.post(f"/{self.repo.name}/{page}", data={**form, "_csrf": browser.cookies.get("_csrf")})
            assert response.status_code == 200, response.text

    def attach(self, name, content, by="bob"):
        path = f"/repos/{self.repo.name}/issues/{self.number}/assets"
        response = self.repo.gitea.request(
            "POST", path, by, params={"name": name}, files={"attachment": (name, content)}
        )
        assert response.is_success, response.text
        return response.json()

    def said_by_bot(self):
        comments = self.repo.api("GET", f"/issues/{self.number}/comments")
        return [comment["body"] for comment in comments if comment["user"]["login"] == "bot"]

    def receipts(self):
        return [body for body in self.said_by_bot() if "<!-- samovar:receipt " in body]

    def finals(self):
        return [body for body in self.said_by_bot() if "<!-- samovar:final " in body]

    def summaries(self):
        return [body for body in self.said_by_bot() if "<!-- samovar:summary " in body]

    def findings(self):
        """The bot's comments on lines, oldest first, each with its review."""
        path = f"/pulls/{self.number}/reviews"
        found = [
            comment | {"review": review}
            for review in self.repo.api("GET", path)
            for comment in self.repo.api("GET", f"{path}/{review['id']}/comments")
            if comment["user"]["login"] == "bot"
        ]
        return sorted(found, key=lambda comment: comment["id"])

    def notices(self):
        return [body for body in self.said_by_bot() if "<!-- samovar:notice " in body]

    def final(self, nth=1):
        """Wait for the final comment of the nth task."""
        return until(lambda: self.finals()[nth - 1 :], f"final comment {nth} on #{self.number}", every=0.4)[0]
