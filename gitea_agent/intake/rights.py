"""The one permission rule: the allow-list, and whoever may write code. In doubt, no."""

from datetime import datetime, timedelta
from urllib.parse import quote

from django.utils import timezone
from msgspec import Struct

from gitea_agent.forge.objects import NOBODY, User
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Delivery, Repository, SeenRight
from gitea_agent.triggers import Trigger

Reason = Delivery.Reason

#: How long a signed comment vouches for its sender.
RECENT = timedelta(hours=24)
_WRITING = ("write", "admin", "owner")


class Collaborator(Struct):
    permission: str
    user: User


class Team(Struct):
    id: int
    units_map: dict[str, str] | None = None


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
        may_write = _ask(forge, trigger.sender)
        may_write = _recall(repository, trigger.sender) if may_write is None else may_write
    return {True: None, False: Reason.NOT_A_WRITER, None: Reason.RIGHTS_UNKNOWN}[may_write]


def remember(repository: Repository, user: User, may_write: bool, at: datetime) -> None:
    """``at`` is the comment's own time, so that replaying an old delivery vouches for nobody."""
    seen = {"may_write": may_write, "seen_at": at}
    row, created = SeenRight.objects.get_or_create(repository=repository, user_id=user.id, defaults=seen)
    if not created:
        SeenRight.objects.filter(pk=row.pk, seen_at__lte=at).update(**seen)


def sees_all_teams(forge: Forge) -> bool:
    return _writes_through_team(forge, NOBODY) is not None


def _recall(repository: Repository, user: User) -> bool | None:
    recent = SeenRight.objects.filter(repository=repository, user_id=user.id, seen_at__gte=timezone.now() - RECENT)
    return recent.values_list("may_write", flat=True).first()


def _ask(forge: Forge, user: User) -> bool | None:
    if user.id <= 0:
        return None
    if isinstance(forge.repo.owner, User) and forge.repo.owner.id == user.id:
        return True
    try:
        found = forge.get(f"{forge.path}/collaborators/{quote(user.login, safe='')}/permission", Collaborator)
        if found.user.id != user.id:
            return None
        # It says "read" of someone who writes through a team, so that alone is no refusal.
        return found.permission in _WRITING or _writes_through_team(forge, user)
    except Failure as failure:
        if failure.retryable:
            raise
        return None


def _writes_through_team(forge: Forge, user: User) -> bool | None:
    try:
        teams = forge.get(f"{forge.path}/teams", list[Team])
    except Failure as failure:
        if failure.code != "gitea_refused":  # what it answers for a repository that no organisation owns
            raise
        return False
    answer: bool | None = False
    for team in teams:
        if (team.units_map or {}).get("repo.code") in _WRITING:
            try:
                if any(member.id == user.id for member in forge.pages(f"/teams/{team.id}/members", User)):
                    return True
            except Failure as failure:
                if failure.retryable:
                    raise
                answer = None
    return answer
