"""With real processes: the workers follow logs, a laptop pushes, and a killed import goes on."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

from memory_search.tests.logs import append, claude, claude_log, encode, write
from tests.support.server import Installation
from tests.support.waiting import until

WITHOUT_POSIX = """
import os, signal, sys
import asyncio, getpass, shutil, subprocess  # these choose by the platform's name, not by what they find
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios"]))
del os.fork, os.killpg, os.O_NOFOLLOW, signal.SIGKILL, signal.SIGHUP
from samovar.cli import main
main()
"""


def test_a_running_server_follows_its_logs_and_a_laptops(samovar, logs, tmp_path):
    log = claude_log(logs, "live", "first")
    samovar.run("sessions", "add", logs)
    token = samovar.token("laptop", "memory:read", "memory:write")
    client = samovar.start().client(token)

    def found(query):
        return client.get("/api/v1/memory/search/", params={"query": query}).json()["hits"]

    append(log, [claude("追加的幂等键")])
    assert until(lambda: found("幂等键"))[0]["sessionId"] == "live"

    laptop = Installation(tmp_path / "laptop" / "home", SAMOVAR_URL=samovar.url, SAMOVAR_TOKEN=token)
    own = claude_log(tmp_path / "laptop" / "logs", "mine", "before the watch")
    with subprocess.Popen(
        [sys.executable, "-c", WITHOUT_POSIX, "sessions", "push", own.parent, "--all", "--watch"], env=laptop.env
    ) as watch:
        try:
            until(lambda: watch.poll() is not None or found("before"))
            assert watch.poll() is None
            append(own, [claude("during the watch")])
            until(lambda: found("during"))
        finally:
            watch.terminate()
    assert len(laptop.json("search", "watch")["hits"]) == 2
    assert list(laptop.home.glob("*.db*")) == []


def test_an_import_that_is_killed_goes_on_and_doubles_nothing(samovar, logs):
    count = 6000
    write(logs / "large.jsonl", b"".join(encode([claude(f"event {n} {'filler ' * 400}")]) for n in range(count)))

    def archived():
        with closing(sqlite3.connect(samovar.home / "samovar.db")) as database:
            return database.execute("SELECT sum(event_count) FROM memory_search_session").fetchone()[0]

    with subprocess.Popen(
        [samovar.executable, "sessions", "add", logs], env=samovar.env, start_new_session=True
    ) as add:
        until(archived, every=0.01)
        os.killpg(add.pid, signal.SIGKILL)
    assert f"Complete: {count:,} events of 1 session" in samovar.run("sessions", "add", logs).stderr
    assert archived() == count
