"""A request that is made in Samovar: it opens an issue, and starts a task there."""

import json
import logging
import uuid
from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _
from msgspec.structs import replace

from gitea_agent.effects import outbox, own_issues
from gitea_agent.effects.chores import digest
from gitea_agent.forge.objects import User
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Ask, Repository, TriggerKind
from gitea_agent.queue import budgets
from gitea_agent.queue.entry import conversation_for, enqueue
from gitea_agent.triggers import LONGEST_TEXT, Subject, Trigger
from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import Conflict, NotFound, SamovarError
from samovar.core.identity import Caller
from samovar.core.masking import mask_keys
from samovar.core.text import shorten, storable
from samovar.core.vocabulary import token_name

logger = logging.getLogger(__name__)

LONGEST_KEY = 200
LONGEST_MADE_TITLE = 80
#: After the process that took the request has died, or Gitea was down.
AGAIN_AFTER = timedelta(seconds=30)
_SETTLED = {"look_at": None, "title": "", "text": ""}


def ask(repository: Repository, text: str, *, by: Caller, title: str = "", key: str = "") -> Ask:
    """Once for each ``key``. If the result has no task yet, Gitea is in the way, and a worker goes on with it."""
    by.require(scopes.ASK)
    if repository.tenant_id != by.tenant_id:
        raise NotFound("not_found", _("There is no such thing to act on."))
    text = _checked("text", text.removeprefix("\ufeff").replace("\r\n", "\n"), 1, LONGEST_TEXT)
    title = _checked("title", title, 0, own_issues.LONGEST_TITLE)
    which = {"tenant_id": by.tenant_id, "key": _checked("key", key, 0, LONGEST_KEY) or uuid.uuid4().hex}
    same = {"digest": digest(json.dumps([repository.gitea_id, title, text])), "repository": repository}
    text, title = (mask_keys(each, repository.instance.known_secrets) for each in (text, title))
    try:
        with transaction.atomic():
            row, is_new = Ask.objects.get_or_create(**which, defaults={**same, "asker": _asker(by)})
            if (row.digest, row.repository_id) != (same["digest"], repository.pk):
                raise Conflict("idempotency_conflict", _("That idempotency key was used for another request."))
            if row.task_id:
                return row
            _require_room(repository)
            row.title, row.text, row.look_at = title, text, timezone.now() + AGAIN_AFTER
            row.save(update_fields=["title", "text", "look_at"])
            if is_new:
                audit("ask.received", repository, by=by)
        _carry_out(row)
    except Failure as failure:
        refusal = failure.explained()
        raise Conflict(refusal.code, refusal.message, hint=refusal.hint) from None
    row.refresh_from_db()
    return row


def claim_due() -> list[int]:
    now = timezone.now()
    due = Ask.objects.filter(look_at__lte=now)
    return [pk for pk in list(due.values_list("pk", flat=True)) if due.filter(pk=pk).update(look_at=now + AGAIN_AFTER)]


def go_on(ask_id: int) -> None:
    if row := Ask.objects.filter(pk=ask_id).exclude(look_at=None).select_related("repository__instance").first():
        try:
            _carry_out(row)
        except Failure as failure:
            logger.warning("the request %s to %s was not started: %s", row.pk, row.repository, failure.code)


def _asker(by: Caller) -> str:
    """No login on Gitea has a colon, so the name can pass for nobody's."""
    name = f"token:{by.username}/{token_name(by.client)}" if by.token_id and by.username else by.client
    return f"samovar:{name}"[:255]


def _checked(name: str, value: str, shortest: int, longest: int) -> str:
    if not shortest <= len(value.strip()) <= longest or storable(value) != value:
        message = _("The %(name)s must be UTF-8 text of %(shortest)s to %(longest)s characters.")
        raise SamovarError(f"invalid_{name}", message % {"name": name, "shortest": shortest, "longest": longest})
    return value.strip()


def _require_room(repository: Repository) -> None:
    if repository.status == Repository.Status.DISABLED:
        raise Failure("repository_disabled")
    budgets.require_room_in(repository)


def _carry_out(row: Ask) -> None:
    """Only a lasting failure is raised, and it ends the request."""
    try:
        _start(row)
    except own_issues.Busy:
        pass
    except Failure as failure:
        if failure.retryable and timezone.now() - row.created_at < outbox.GIVE_UP_AFTER:
            return
        if Ask.objects.filter(pk=row.pk, task=None).update(**_SETTLED):
            audit("ask.refused", row.repository, error_code=failure.code, asker=row.asker)
            raise


def _start(row: Ask) -> None:
    repository, forge = row.repository, Forge(row.repository)
    if not own_issues.was_tried(repository, TriggerKind.ASK, row.key):
        _require_room(repository)
    origin = notices.say(repository.language, "ask_origin", asker=notices.code(row.asker.partition(":")[2]))
    title = row.title or shorten(row.text.partition("\n")[0], LONGEST_MADE_TITLE, "…")
    issue = own_issues.open_once(forge, TriggerKind.ASK, row.key, title=title, body=f"{origin}\n\n{row.text}")
    subject = replace(Subject.of(issue), body=origin)  # the model gets the text once, as the request
    key, at = f"ask:{digest(row.key)}", issue.created_at or forge.now
    trigger = Trigger(key, TriggerKind.ASK, subject, User(row.asker), at, row.text)
    conversation = conversation_for(repository, issue.number)
    try:
        with transaction.atomic():
            if Repository.objects.locked().get(pk=repository.pk).status == Repository.Status.DISABLED:
                raise Failure("repository_disabled")
            if (unstarted := Ask.objects.filter(pk=row.pk, task=None)).exists():
                unstarted.update(task=enqueue(conversation, trigger, by=row.asker), **_SETTLED)
    except Failure as failure:
        if failure.code.startswith("budget_"):  # another request has taken the last of it meanwhile
            budgets.announce(failure, conversation, issue.number)
        raise
