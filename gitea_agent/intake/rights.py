"""The one permission rule: the allow-list, and whoever may write code. In doubt, no."""

from datetime import datetime, timedelta

from django.utils import timezone

from gitea_agent.forge import permissions
from gitea_agent.forge.objects import User
from gitea_agent.forge.repository import Forge
from gitea_agent.models import Delivery, Repository, SeenRight
from gitea_agent.triggers import Trigger

Reason = Delivery.Reason

#: How long a signed comment vouches for its sender.
RECENT = timedelta(hours=24)


def refusal(repository: Repository, trigger: Trigger, forge: Forge | None = None) -> Reason | None:
    """Why the sender may not start a task, if they may not. Without ``forge``, Gitea is not asked."""
    if not trigger.sender_known:
        return Reason.EDITOR_UNKNOWN
    if repository.allows(trigger.sender.login):
        return None
    if not repository.writers_allowed:
        return Reason.NOT_LISTED
    may_write = trigger.may_write
    if may_write is None and forge:
        may_write = permissions.may_write(forge, forge.repo, trigger.sender)
        may_write = _recall(repository, trigger.sender) if may_write is None else may_write
    return {True: None, False: Reason.NOT_A_WRITER, None: Reason.RIGHTS_UNKNOWN}[may_write]


def writes_code(forge: Forge, trigger: Trigger) -> bool:
    """By the newest word that there is on the sender. The allow-list gives no such right."""
    said = permissions.may_write(forge, forge.repo, trigger.sender)
    said = _recall(forge.repository, trigger.sender) if said is None else said
    return bool(trigger.may_write if said is None else said)


def remember(repository: Repository, user: User, may_write: bool, at: datetime) -> None:
    """``at`` is the comment's own time, so that replaying an old delivery vouches for nobody."""
    seen = {"may_write": may_write, "seen_at": at}
    row, created = SeenRight.objects.get_or_create(repository=repository, user_id=user.id, defaults=seen)
    if not created:
        SeenRight.objects.filter(pk=row.pk, seen_at__lte=at).update(**seen)


def _recall(repository: Repository, user: User) -> bool | None:
    recent = SeenRight.objects.filter(repository=repository, user_id=user.id, seen_at__gte=timezone.now() - RECENT)
    return recent.values_list("may_write", flat=True).first()
