"""Passing the mentions that have joined a task on to its turn, and telling which of them the turn has answered."""

import logging
import secrets
import threading
from contextvars import copy_context

from django.db import connection

from gitea_agent.codex import events
from gitea_agent.codex.session import Message
from gitea_agent.forge.repository import Forge
from gitea_agent.intake.timeline import is_taken_back
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Task, Turn
from gitea_agent.queue import dead_ends, stopping
from gitea_agent.queue.leases import Lease
from gitea_agent.run import attachments, context
from gitea_agent.run.journal import LONGEST_MESSAGE, unless_the_database_is_down
from gitea_agent.run.prompts import LONGEST_HISTORY, MOST_IMAGES
from gitea_agent.run.targets import target_of
from gitea_agent.run.words import in_sequence
from gitea_agent.states import State
from gitea_agent.triggers import trigger_from
from gitea_agent.workspace.workspace import Workspace
from samovar.core.masking import mask_keys
from samovar.core.text import shorten, storable

logger = logging.getLogger(__name__)

LOOK_SECONDS = 0.5
_ONE_ANSWER = (
    "Nothing of yours has been posted yet. A final message that you have given already is posted before your next one, "
    "so correct it where needed, and answer every request that it does not. If you have called gitea_reply, call it "
    "again with the whole answer. If you have proposed a change and alter it, propose it again."
)
_JOINED = f"A further request has come while you work. Where it differs from an earlier one, it counts. {_ONE_ANSWER}"
_WITHDRAWN = (
    "The request that @{login} added, number {task}, is withdrawn. Undo what you did for it alone. Nothing of "
    "yours has been posted yet, so answer anew and in full, as you did before, and propose any change again."
)


class Listener:
    """Lives for one turn. Its thread does whatever needs Gitea, so the turn never waits for that."""

    def __init__(self, lease: Lease, workspace: Workspace, kind: Turn.Kind) -> None:
        self.lease, self.task, self.workspace, self.kind = lease, lease.task, workspace, kind
        self._done = threading.Event()
        #: By the key under which each was given to Codex: the task, and what could not be fetched for it.
        self._offered: dict[str, tuple[int, list[str]]] = {}
        self._told = list(context.comments_of(self.task))
        self._heard: list[str] = []
        #: What the model has done since the last message reached it.
        self._has_replied = self._has_reviewed = False
        self._final_message = self._earlier = ""

    def notice(self, event: events.Event) -> None:
        match event:
            case events.Started() if self.kind != Turn.Kind.REPLY_RETRY:
                if self.kind == Turn.Kind.MAIN:  # the answer of an earlier try is void
                    self.task.joined.filter(hearing=Task.Hearing.ANSWERED).update(hearing=Task.Hearing.TOLD)
                arguments = [self._listen, event.steer]
                name = f"listen-{self.task.pk}"
                threading.Thread(target=copy_context().run, args=arguments, name=name, daemon=True).start()
            case events.Heard(key, answer):
                # After a withdrawal, what was said before no longer holds.
                self._earlier = in_sequence(self._earlier, answer) if key in self._offered else ""
                self._heard.append(key)
                self._has_replied = self._has_reviewed = False
            case events.Action(kind="tool", title="gitea_reply", failed=False):
                self._has_replied = True
            case events.Action(kind="tool", title="gitea_review", failed=False):
                self._has_reviewed = True
            case events.Answer(text, is_latest=True):
                self._final_message = text

    def stop(self) -> None:
        self._done.set()

    def record_answers(self) -> None:
        """For a turn that is complete. A mention counts only if the model answered after it had that mention."""
        if not self._heard or not (self._has_replied or self._has_reviewed or self._final_message):
            return
        if self._final_message and not self._has_replied:
            # A reply that was recorded before the mention came would otherwise be posted alone.
            reply = storable(in_sequence(self.task.reply or self._earlier, self._final_message))
            self.lease.save(reply=shorten(reply, LONGEST_MESSAGE))
        self.lease.confirm()
        for task_id, notes in (self._offered[key] for key in self._heard if key in self._offered):
            self.task.joined.filter(pk=task_id, state=State.QUEUED).update(hearing=Task.Hearing.ANSWERED)
            for note in notes:
                self.lease.note(note)

    def _listen(self, steer: events.Steer) -> None:
        pause = LOOK_SECONDS
        try:
            while not self._done.wait(pause):
                try:
                    with unless_the_database_is_down():
                        self._look(steer)
                    pause = LOOK_SECONDS
                except Failure as failure:
                    logger.warning("could not pass a mention on to task %s yet: %s", self.task.pk, failure.code)
                    pause = max(dead_ends.LOOK_SECONDS, failure.retry_after)
        except Exception:
            logger.exception("task %s has stopped listening", self.task.pk)
        finally:
            connection.close()

    def _look(self, steer: events.Steer) -> None:
        for joined in Task.objects.filter(joins=self.task.pk, joins__lease=self.lease.id).order_by("pk"):
            row, key = Task.objects.filter(pk=joined.pk, joins=self.task.pk), str(joined.uuid)
            if joined.state == State.CANCELLED and joined.hearing and not self._done.is_set():
                steer(f"{key}-withdrawn", Message([_WITHDRAWN.format(login=joined.requester, task=joined.pk)]))
                row.update(hearing="")
            elif joined.state == State.QUEUED and joined.hearing != Task.Hearing.ANSWERED and key not in self._offered:
                forge = Forge(joined.repository)
                if not self._fits(forge, joined):
                    row.filter(state=State.QUEUED).update(joins=None, hearing="")
                    continue
                message, notes = self._message(forge, joined)
                if row.filter(state=State.QUEUED).exists() and not self._done.is_set():
                    self._offered[key] = joined.pk, notes
                    steer(key, message)
                    row.filter(hearing="").update(hearing=Task.Hearing.TOLD)

    def _fits(self, forge: Forge, joined: Task) -> bool:
        """Whether the request still stands, and is about the code that the turn has."""
        if dead_ends.look(forge, joined):
            return False
        if is_taken_back(forge, trigger_from(joined.trigger)):
            if not dead_ends.look(forge, joined):  # it may have gone with its issue, a moment ago
                stopping.cancel(joined, by="system", reason="the mention was deleted")
            return False
        if not joined.is_pull:
            return True
        target, head = target_of(self.task), forge.pull(joined.number).head
        return target.pull == joined.number and head is not None and head.sha == target.head

    def _message(self, forge: Forge, joined: Task) -> tuple[Message, list[str]]:
        trigger, nonce = trigger_from(joined.trigger), secrets.token_hex(4)
        news = [each for each in context.freeze(forge, joined, forge.comments(joined.number)) if each not in self._told]
        assets = [*trigger.assets, *(asset for each in news for asset in each.assets)]
        fetched = attachments.fetch(forge, assets, self.workspace.attachments)
        self._told += news
        # The request comes last, by itself. If it is on a line of code, its comment shows where.
        shown = [str(each) for each in news if each.place or each.comment_id != (trigger.comment_id or None)]
        named = [*(f"Attached: {path}" for path in fetched.files.values()), *fetched.notes]
        material = {
            "comments": shorten("\n\n".join(shown), LONGEST_HISTORY),
            "attachments, and what is missing": "\n".join(named),
        }
        untrusted = [
            f'<untrusted-{nonce} kind="{kind}">\n{text}\n</untrusted-{nonce}>'
            for kind, text in material.items()
            if text
        ]
        it = f"{'pull request' if joined.is_pull else 'issue'} #{joined.number}"
        asks = f"@{joined.requester} adds request number {joined.pk}, on {it}:"
        texts = [
            "\n\n".join(["<samovar_context>", *untrusted, _JOINED, "</samovar_context>"]),
            "\n".join([f"<request-{nonce}>", asks, trigger.text.strip(), f"</request-{nonce}>"]),
        ]
        known = joined.repository.instance.known_secrets
        images = [path for path in fetched.files.values() if path.suffix.lower() in attachments.IMAGE_SUFFIXES]
        return Message([mask_keys(text, known) for text in texts], images[:MOST_IMAGES]), fetched.notes
