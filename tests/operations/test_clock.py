"""A clock that jumps forward, as after a suspend: the time of day moves on, and the monotonic clock does not."""

import os
import subprocess
import time
from datetime import datetime, timedelta

import psutil
import pytest
from django.utils import timezone

from gitea_agent.sandbox.processes import identity_of, kill_tree
from samovar.core import workers
from tests.support.bot import Bot, fix
from tests.support.model import Gate
from tests.support.waiting import until

#: Run by each of the server's processes as it starts. The file `jumped` puts them all a day ahead at once.
SITECUSTOMIZE = """
import datetime, os, time
from django.utils import timezone

real, flag = time.time, os.path.join(os.path.dirname(__file__), "jumped")
time.time = lambda: real() + 86400 * os.path.exists(flag)
timezone.now = lambda: datetime.datetime.fromtimestamp(time.time(), datetime.UTC)
"""


@pytest.mark.needs("gitea")
def test_a_turn_goes_on_and_keeps_its_tools_and_its_time(installing, gitea, model, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    # So long a lease is not renewed within the test, which leaves the sweep every chance to take it.
    with installing(PYTHONPATH=str(tmp_path), SAMOVAR_LEASE_SECONDS="3600") as samovar:
        bot = Bot(samovar, gitea, model)
        samovar.start()
        issue, steps = bot.repo().issue(), fix()
        steps[1] = gate = Gate(steps[1])
        model.on("fix it", *steps)
        issue.say("@bot fix it")
        gate.wait()

        (tmp_path / "jumped").touch()
        # Until the workers trust their clock again, and a sweep has run after that.
        settled = timezone.now() + timedelta(days=1, seconds=workers.GAP_SECONDS * 2)
        until(lambda: bot.query("SELECT min(seen_at) FROM core_worker")[0][0] > f"{settled:%F %T}")
        gate.open()

        task = bot.task(issue)
        assert (task["state"], len(issue.repo.pulls()), len(bot.report(task)["turns"])) == ("succeeded", 1, 1)
        [(started, ended)] = bot.query("SELECT started_at, ended_at FROM gitea_agent_turn")
        assert datetime.fromisoformat(ended) - datetime.fromisoformat(started) < timedelta(hours=1)


def test_no_other_machine_is_taken_for_gone(monkeypatch):
    monkeypatch.setattr(workers._Contact, "last", time.monotonic())
    monkeypatch.setattr(workers._Contact, "clock_ahead", time.time() - time.monotonic())
    assert workers.can_judge_silence()

    later = timezone.now() + timedelta(minutes=1)
    monkeypatch.setattr(timezone, "now", lambda: later)

    assert not workers.can_judge_silence()


def test_codex_is_still_found_and_no_other_process_in_its_place(monkeypatch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as codex:
        identity, booted = identity_of(codex.pid), psutil.boot_time()
        monkeypatch.setattr("psutil._pslinux.boot_time", lambda: booted + 3600)
        kill_tree(identity)
        assert codex.wait(60) == -9
    kill_tree(identity)  # it is gone, which is no error

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        kill_tree(f"{other.pid} {identity_of(os.getpid()).partition(' ')[2]}")
    assert other.returncode == 0
