"""The demo's Gitea, with the person alice, the bot's account and one repository."""

import base64
import os
import pwd
import re
import secrets
import shutil
from pathlib import Path
from typing import Any

from samovar.core.errors import SamovarError
from samovar.demo.server import HOST, Server

PERSON, BOT = "alice", "bot"
REPOSITORY = f"{PERSON}/shop"
_HOW_TO_INSTALL = """\
Gitea is a single program, and the demo needs no account or set-up for it. Install it in one of these ways:
  - Download it from https://dl.gitea.com/gitea/, save it as /usr/local/bin/gitea, and make it executable.
  - With conda: conda install --channel conda-forge gitea
  - With Homebrew: brew install gitea"""
_SETTINGS = """\
APP_NAME = Gitea for the Samovar demo
RUN_USER = {user}
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = http://{host}:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
[service]
DISABLE_REGISTRATION = true
[session]
COOKIE_NAME = samovar_demo_gitea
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
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[log]
LEVEL = Warn
"""


def find_program() -> str:
    if not shutil.which("git"):
        raise SamovarError("no_git", "The demo needs git, and there is none on PATH.", hint="Install 2.38 or later.")
    if not (found := shutil.which("gitea")):
        raise SamovarError("no_gitea", "The demo needs Gitea, and there is none on PATH.", hint=_HOW_TO_INSTALL)
    return str(Path(found).absolute())


class Gitea(Server):
    name = "Gitea"
    health_path = "/api/healthz"

    def __init__(self, folder: Path, program: str) -> None:
        self.password = self.bot_token = ""
        user, account = _own_name(), dict[str, Any]()
        if os.geteuid() == 0:  # Gitea refuses to run as root
            nobody = pwd.getpwnam(user := "nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            program = _within_reach(Path(program).resolve(), folder)
        environment = {"PATH": os.environ.get("PATH", os.defpath), "USER": user}
        environment |= dict.fromkeys(("HOME", "TMPDIR", "GITEA_WORK_DIR", "GITEA_CUSTOM"), str(folder))
        environment["GOGC"] = "400"  # Each push starts Gitea again as git's hooks, and those starts collect less.
        # A packaged Gitea may have the machine's own configuration as its default.
        settings = folder / "app.ini"
        super().__init__(folder, [program, "--config", str(settings)], environment, **account)
        settings.write_text(_SETTINGS.format(user=user, host=HOST, port=self.port))
        if account:
            for path in (settings, folder):
                os.chown(path, account["user"], account["group"])

    def add_accounts(self, bot_name: str) -> None:
        person = [f"--username={PERSON}", f"--email={PERSON}@example.org", "--admin", "--must-change-password=false"]
        said = self.run("admin", "user", "create", *person, "--random-password")
        if not (generated := re.search(r"password is '(.+)'", said)):
            raise SamovarError("demo_failed", "Gitea did not print the password that it made.", hint="Use Gitea 1.25.")
        self.password = generated[1]
        self.sign_in(self._token(PERSON, self.password, ["all"]))
        bot = {"username": BOT, "email": f"{BOT}@example.org", "password": secrets.token_urlsafe()}
        self.post("admin/users", **bot, full_name=bot_name, must_change_password=False)
        self.bot_token = self._token(BOT, bot["password"], ["read:user", "write:issue", "write:repository"])

    def add_repository(self, source: Path) -> None:
        self.post("user/repos", name=REPOSITORY.partition("/")[2], default_branch="main")
        self.request("PUT", f"repos/{REPOSITORY}/collaborators/{BOT}", json={"permission": "admin"})
        self.commit({file.name: file.read_text("utf-8") for file in sorted(source.iterdir())}, "Print prices")

    def commit(self, files: dict[str, str], message: str, *, new_branch: str = "") -> None:
        changes = [
            {"operation": "create", "path": path, "content": base64.b64encode(text.encode()).decode()}
            for path, text in files.items()
        ]
        self.post(f"repos/{REPOSITORY}/contents", files=changes, message=message, branch="main", new_branch=new_branch)

    def _token(self, login: str, password: str, scopes: list[str]) -> str:
        wanted = {"name": "demo", "scopes": scopes}
        return self.request("POST", f"users/{login}/tokens", json=wanted, auth=(login, password))["sha1"]


def _own_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # a container's user may have no name
        return "demo"


def _within_reach(program: Path, folder: Path) -> str:
    """A path at which the user nobody can run the program. One in root's home, as conda's is, is copied."""
    if not _is_open_to_all(folder.parent):
        message = f"Gitea refuses to run as root, so the demo runs it as nobody, who cannot reach {folder.parent}."
        raise SamovarError("demo_failed", message, hint="Set TMPDIR to /tmp, or run the demo as an ordinary user.")
    if not _is_open_to_all(program):
        program = shutil.copyfile(program, folder / "gitea")
        program.chmod(0o755)
    return str(program)


def _is_open_to_all(path: Path) -> bool:
    return all(each.stat().st_mode & 0o001 for each in (path, *path.parents))
