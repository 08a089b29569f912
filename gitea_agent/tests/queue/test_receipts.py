from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from gitea_agent.codex.events import PlanStep
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, LiveReceipt, Task
from gitea_agent.queue import receipt_edits, receipts
from gitea_agent.queue.claims import claim
from gitea_agent.queue.stopping import cancel, finish_abort, stop
from gitea_agent.queue.transitions import move
from gitea_agent.states import State
from gitea_agent.tests import offline

pytestmark = pytest.mark.offline
FOLDED = "giteabot: received"


class Edits:
    """Stands in for Gitea's comments, and for the clock."""

    def __init__(self):
        self.now, self.failure = timezone.now(), None

    def after(self, seconds):
        """The edits of a sweep, by the task's number."""
        self.now, self.made = self.now + timedelta(seconds=seconds), {}
        for effect in Effect.objects.filter(kind="receipt"):
            Effect.objects.filter(pk=effect.pk).update(state="confirmed", remote_id=effect.number)
        for instance_id in receipt_edits.servers_with_work():
            receipt_edits.edit_due(instance_id)
        return self.made

    def edit(self, comment_id, body):
        if self.failure:
            raise Failure(self.failure)
        self.made[comment_id], _ = body.split("\n\n<!-- samovar:receipt task=")


@pytest.fixture
def edits(monkeypatch, repository):
    repository.language = "en"
    repository.save()
    fake = Edits()
    monkeypatch.setattr(Forge, "edit_comment", fake.edit)
    monkeypatch.setattr(timezone, "now", lambda: fake.now)
    return fake


def started(repository, edits):
    offline.task(repository, 1, run_at=edits.now, created_at=edits.now)
    move(task := claim(), State.RUNNING)
    return task


def test_a_receipt_follows_its_task_at_most_every_ten_seconds(repository, edits, settings):
    settings.PUBLIC_URL = "https://samovar.example.org"
    task = started(repository, edits)
    second, _ = offline.task(repository, 2), offline.task(repository, 3)
    page = reverse("admin:gitea_agent_task_change", args=[task.pk]).replace("/admin", f"/admin/t/{task.tenant.slug}")
    link = f"[task {task.pk}](https://samovar.example.org{page})"

    assert edits.after(9) == {}
    made = edits.after(1)
    assert made[1] == f"{FOLDED}\n\nWorking · under a minute so far · {link}" and "for 2 earlier" in made[3]
    receipts.show_phase(task, "progress_checking")
    cancel(second, by="system", reason="a test")
    assert edits.after(9) == {}
    made = edits.after(1)
    assert "Running the check" in made[1] and made[2] == FOLDED and "for 1 earlier" in made[3]
    assert edits.after(10) == {}
    assert edits.after(100) == {1: f"{FOLDED}\n\nRunning the check · 2 min so far · {link}"}


def test_an_edit_that_got_no_answer_cannot_outlast_the_fold(repository, edits):
    task = started(repository, edits)
    edits.failure = "gitea_unavailable"
    edits.after(10)
    assert Task.objects.get().state == State.RUNNING
    edits.failure = None
    stop(task, by="system", reason="a test")
    finish_abort(task)

    assert [edits.after(seconds) for seconds in (10, 10, 300)] == [{1: FOLDED}, {}, {1: FOLDED}]
    assert not LiveReceipt.objects.exists()


def test_a_plan_is_plain_bounded_text_and_a_task_can_do_without_a_receipt(repository, edits):
    task = started(repository, edits)
    forged = f"<!-- samovar:final task={task.uuid} -->"
    steps = [forged, "Closes #1\n# @alice ![a](http://x.invalid) &#64;bob", "x" * 140 + f" {offline.TOKEN}", "y" * 999]
    receipts.show_plan(task, [PlanStep(text) for text in steps * 10])

    text = edits.after(10)[1]
    assert not any(part in text for part in ("<!--", "#1", "@alice", "![", "://", "&#64", offline.TOKEN[:12]))
    assert len(text.splitlines()) == 4 + 21 and text.endswith("(+20)") and len(text) < 4000

    edits.failure = "gitea_not_found"
    receipts.show_plan(task, [])
    edits.after(10)
    receipts.show_phase(task, "progress_checking")
    assert not LiveReceipt.objects.exists()
