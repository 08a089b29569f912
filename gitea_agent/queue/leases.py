"""A worker's hold on a task. A worker writes through it, so one that has lost its task changes nothing."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import Error, connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from capabilities.models.profiles import BUILT_IN, scopes_for
from gitea_agent.effects import records
from gitea_agent.messages import notices
from gitea_agent.models import Effect, Task
from gitea_agent.queue import capacity, policy
from gitea_agent.queue.transitions import TaskChanged
from gitea_agent.states import State
from samovar.celery import stopping
from samovar.core.identity import Binding
from samovar.core.lib.outages import DATABASE_OUTAGES
from samovar.core.models import Token
from samovar.core.tokens import create_bound_token

logger = logging.getLogger(__name__)

WATCH_SECONDS = 0.5


class Draining(Exception):
    """This worker is stopping, and hands the task back."""


class Lease:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.id = task.lease
        self._interrupted = threading.Event()
        self._stopping_since: float | None = None

    @property
    def _row(self) -> QuerySet[Task]:
        return Task.objects.filter(pk=self.task.pk, lease=self.id)

    def check(self) -> None:
        """Raise if the work must end. It asks nothing of the database, so a loop may call it often."""
        if self._interrupted.is_set():
            raise TaskChanged(self.task.pk)
        if stopping.is_set():
            self._stopping_since = self._stopping_since or time.monotonic()
            if time.monotonic() - self._stopping_since >= settings.DRAIN_SECONDS:
                raise Draining

    def confirm(self) -> None:
        """Make sure of the lease, just before a step that cannot be taken back."""
        self.save()

    def is_held(self) -> bool:
        """True also while the task is being aborted: the workspace is still this worker's to tidy."""
        return self._renew()

    def await_database(self) -> None:
        """A turn that ends during an outage is not thrown away, unless the outage outlasts a lease."""
        deadline = time.monotonic() + settings.LEASE_SECONDS
        while True:
            try:
                self._renew()
                return
            except DATABASE_OUTAGES:
                if time.monotonic() > deadline or stopping.is_set():
                    raise
                connection.close()
                time.sleep(WATCH_SECONDS)

    def save(self, **fields: Any) -> None:
        with transaction.atomic():
            if not self._renew() or not self._row.exclude(state=State.ABORTING).update(lease=self.id, **fields):
                raise TaskChanged(self.task.pk)
        for name, value in fields.items():
            setattr(self.task, name, value)

    def intend(self, kind: Effect.Kind, body: str = "", title: str = "") -> Effect:
        self.confirm()
        return records.intend(self.task, kind, body, title)

    def watch(self) -> None:
        """For work in the sandbox, which could fill the disk."""
        self.check()
        capacity.require_disk()

    def say(self, notice: str, **values: object) -> None:
        self.note(notices.say(self.task.language, notice, **values))

    def note(self, text: str) -> None:
        """Add a paragraph to the task's final comment, once."""
        if text not in self.task.notes:
            self.save(notes=[*self.task.notes, text])

    @transaction.atomic
    def mint_token(self, *, may_recall: bool = True) -> str:
        """The agent's token, which is deleted with the lease. It has no expiry that a jump of the clock could pass."""
        task, repository = self.task, self.task.repository
        Token.objects.filter(pk=task.token_id or 0).delete()
        binding = Binding(repository.project_id, task.conversation_id, task.pk, repository.profile_id)
        scopes = [
            # The hub applies the repository's profile at each call.
            *scopes_for(each for each in BUILT_IN if may_recall or not each.startswith("memory.")),
            *(["capability:invoke:capability.approval.get"] if task.sequel == Task.Sequel.APPROVAL else []),
            *policy.denials(task),
        ]
        token, secret = create_bound_token(
            f"task-{task.pk}-{self.id}", scopes, tenant_id=task.tenant_id, binding=binding, expires_at=None
        )
        self.save(token=token)
        return secret

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Renew the lease, and watch for an abort, until the block ends."""
        done = threading.Event()
        heartbeat = threading.Thread(target=self._beat, args=[done], name=f"lease-{self.task.pk}", daemon=True)
        heartbeat.start()
        try:
            yield
        finally:
            done.set()
            heartbeat.join()

    def _renew(self) -> bool:
        until = timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)
        return bool(self._row.update(lease_expires_at=until))

    def _beat(self, done: threading.Event) -> None:
        renewed = time.monotonic()
        while not done.wait(WATCH_SECONDS):
            try:
                if not self._row.exclude(state=State.ABORTING).exists():
                    self._interrupted.set()
                if time.monotonic() - renewed > settings.LEASE_SECONDS / 6:
                    self._renew()
                    renewed = time.monotonic()
            except Error as error:
                logger.warning("could not renew the lease of task %s: %s", self.task.pk, type(error).__name__)
                connection.close()
        connection.close()
