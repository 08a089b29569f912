"""The record of one turn as it runs: its steps, and the session log that search picks up."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.utils import timezone

from gitea_agent.codex.events import Action
from gitea_agent.codex.session import Thread
from gitea_agent.codex.turn import NAME
from gitea_agent.forge.repository import pull_url
from gitea_agent.models import Task, Turn
from samovar.core.lib.outages import DATABASE_OUTAGES
from samovar.core.masking import mask
from samovar.core.models import AgentLog
from samovar.core.text import shorten, storable

LONGEST_STEP = 4000
LONGEST_MESSAGE = 60_000
_HANDING_IN = ("gitea_reply", "gitea_review")


class Journal:
    def __init__(self, task: Task, turn: Turn) -> None:
        self.task, self.turn = task, turn
        self.last_message = ""
        #: How the model ended the turn: with a final message, or with a question.
        self.answer = self.question = ""
        #: Whether the last thing that the model did was to hand in its reply or its review.
        self.has_handed_in = False
        self.refused_domains: list[str] = []
        self._began = time.monotonic()

    def begin(self, thread: Thread, tools_digest: str, instructions_digest: str, turn_id: str) -> None:
        """Only now is the thread worth remembering: Codex cannot resume one that never had a turn."""
        conversation = self.task.conversation
        if not self.task.is_auto_review:  # its thread is its own, and people go on with theirs
            conversation.thread_id, conversation.thread_tools = thread.id, tools_digest
            conversation.thread_instructions = instructions_digest
            conversation.save(update_fields=["thread_id", "thread_tools", "thread_instructions"])
        self.turn.thread_id, self.turn.turn_id = thread.id, turn_id
        self.turn.save(update_fields=["thread_id", "turn_id", "model"])
        register_log(self.task, thread.id, path=thread.log, host=settings.HOST_ID)

    def add(self, action: Action) -> None:
        if action.kind == "message":
            self.last_message = shorten(storable(action.text), LONGEST_MESSAGE)
        else:
            self.has_handed_in = action.kind == "tool" and action.title in _HANDING_IN and not action.failed
        self.refused_domains += action.refused_domains
        title, text = (shorten(mask(storable(text)), LONGEST_STEP) for text in (action.title, action.text))
        with unless_the_database_is_down():
            self.turn.steps.create(kind=action.kind, title=title, text=text, failed=action.failed)

    def end(self, status: str) -> None:
        # Not the time of day: the hours for which the machine was suspended are not the task's.
        ended_at = self.turn.started_at + timedelta(seconds=time.monotonic() - self._began)
        Turn.objects.filter(pk=self.turn.pk, ended_at=None).update(status=status, ended_at=ended_at)
        if self.turn.thread_id:
            register_log(self.task, self.turn.thread_id)


def register_log(task: Task, thread_id: str, **where: str) -> None:
    """Tell session search of the thread's log, or that it has grown."""
    conversation, repository = task.conversation, task.repository
    pull = pull_url(repository, conversation.pull_number) if conversation.pull_number else ""
    labels = {"repository": repository.name, "number": conversation.number, "taskId": task.pk}
    changes = {"labels": {**labels, "pullRequestUrl": pull}, "updated_at": timezone.now(), **where}
    if not AgentLog.objects.filter(tool=NAME, thread_id=thread_id).update(**changes) and where:
        about = {"tenant_id": task.tenant_id, "project_id": repository.project_id, "title": task.title}
        AgentLog.objects.create(tool=NAME, thread_id=thread_id, url=task.url, **about, **changes)


@contextmanager
def unless_the_database_is_down() -> Iterator[None]:
    """A line of the record is not worth a turn that may have run for an hour."""
    try:
        yield
    except DATABASE_OUTAGES:
        connection.close()
