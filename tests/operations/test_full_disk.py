"""The embedded default on a disk that fills up: a small tmpfs, mounted where only this test's processes see it."""

import os
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from tests.support.bot import reply
from tests.support.model import Gate, function
from tests.support.server import SAMOVAR
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea", "unshare", "nsenter")


@pytest.fixture
def small_disk(own_bot, tmp_path):
    """Puts the bot's home on a disk of its own, and gives the way into that from outside."""
    samovar = own_bot.samovar
    mount = 'mount -t tmpfs -o size=96m none "$0" && echo mounted && read -r never'
    with subprocess.Popen(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, samovar.home],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        disk = Path(f"/proc/{holder.pid}/root{samovar.home}")
        shutil.copytree(samovar.home, disk, dirs_exist_ok=True)
        samovar.executable = tmp_path / "samovar"
        enter = f"nsenter --target {holder.pid} --user --mount --preserve-credentials"
        samovar.executable.write_text(f'#!/bin/sh\nexec {enter} {shlex.quote(SAMOVAR)} "$@"\n')
        samovar.executable.chmod(0o700)
        yield disk


def fill(file):
    with suppress(OSError), file.open("ab", buffering=0) as ballast:
        while ballast.write(bytes(2**20)):
            pass


def test_a_full_disk_gives_503_and_loses_no_mention(own_bot, small_disk, tmp_path):
    bot, samovar, ballast = own_bot, own_bot.samovar, small_disk / "ballast"
    samovar.env |= {"SAMOVAR_POLL_SECONDS": "3", "SAMOVAR_LEASE_SECONDS": "10", "SAMOVAR_RETRY_SECONDS": "3"}
    samovar.start("--mcp")
    repo = bot.repo()
    running, queued, unheard = (repo.issue() for _ in range(3))
    bot.model.on("while the disk fills", gate := Gate(reply()))
    bot.model.on("the next one", reply())
    running.say("@bot while the disk fills")
    gate.wait()
    queued.say("@bot the next one")
    bot.task(queued, states={"queued"})

    def refused():
        """SQLite first uses up the room that its write-ahead log already has."""
        fill(ballast)
        answer = bot.rest.post("/api/v1/tokens/", json={"name": os.urandom(8).hex(), "scopes": ["memory:read"]})
        assert answer.status_code in (201, 503), answer.text
        return answer.status_code == 503

    until(refused, every=0)
    until(lambda: refused() and "sign of life" in samovar.log, "even the smallest write to fail")
    unheard.say("@bot the next one")
    until(lambda: "a webhook was refused: unavailable" in samovar.log)
    assert [task["state"] for task in bot.tasks(queued)] == ["queued"]
    ping = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "capability.ping"}}
    assert bot.rest.post("/mcp", json=ping).status_code in (200, 503)
    assert httpx2.get(f"{samovar.url}/admin/login/", timeout=120).status_code in (200, 503)
    refusal = samovar.run("backup", samovar.home / "backup.zip", check=False)
    assert "No space left on device" in refusal.stderr
    samovar.run("backup", tmp_path / "elsewhere.zip")

    ballast.unlink()
    gate.open()
    for issue in (running, queued, unheard):
        # The running turn's token has expired with its lease, so its reply may come by way of the fallback.
        assert bot.task(issue)["state"].startswith("succeeded")
        assert (len(bot.tasks(issue)), len(issue.receipts()), len(issue.said_by_bot())) == (1, 1, 2)
    until(samovar.healthy)


def test_a_turn_that_would_fill_the_disk_is_stopped_and_none_starts_on_a_full_one(own_bot, small_disk):
    bot, ballast = own_bot, small_disk / "ballast"
    bot.samovar.start()
    issue = bot.repo().issue()
    flood = "echo kept > note; while head -c 300000 /dev/zero >> ~/flood; do sleep 0.05; done"

    task = bot.ask(issue, "write for ever", function("exec_command", cmd=flood, yield_time_ms=30_000), Gate(reply()))

    assert task["errorCode"] == "disk_full" and "about to fill up" in issue.final()
    assert "+kept" in bot.report(task)["diff"] and not list(small_disk.rglob("flood"))

    ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - 8 * 10**6))
    bot.model.on("wait for room", reply())
    issue.say("@bot wait for room")
    waiting = bot.task(issue, 2, states={"queued"})
    assert "nearly full" in bot.report(waiting)["whyWaiting"]
    ballast.unlink()
    assert bot.task(issue, 2)["state"] == "succeeded"
