"""What became of the bot's pull requests.

A webhook or a poll only marks one for a look, and the look asks Gitea. So the order of deliveries does not matter.
"""

import logging
from collections.abc import Iterable
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from gitea_agent.forge.objects import Issue, Pull, pull_ref
from gitea_agent.forge.payloads import Hook
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import BotPull, Repository
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.workspace.comparing import makes_the_same_change
from gitea_agent.workspace.mirror import Mirror

logger = logging.getLogger(__name__)

Outcome = BotPull.Outcome
AGAIN_AFTER = timedelta(minutes=5)
AGAIN_AFTER_A_REFUSAL = timedelta(days=1)
#: For each sweep. After an upgrade, all are due at once.
MOST_AT_ONCE = 4


def note_hook(repository: Repository, hook: Hook) -> None:
    pull = hook.payload.pull_request
    if pull and hook.is_about_an_issue and hook.payload.action in ("closed", "reopened", "deleted"):
        _mark(repository, Q(number=pull.number))


def note_changes(repository: Repository, changed: Iterable[Issue]) -> None:
    """Of the issues that a poll has read anyway. One that was open and still is needs no look."""
    for issue in changed:
        if issue.is_pull:
            still_open = Q(outcome=Outcome.OPEN) if issue.state == "open" else Q()
            _mark(repository, Q(number=issue.number) & ~still_open)


def due() -> list[tuple[int, str | None]]:
    """Each with the machine that has its repository's mirror."""
    marked = BotPull.objects.filter(look_at__lte=timezone.now()).exclude(repository__status=Repository.Status.DISABLED)
    return list(marked.order_by("-look_at").values_list("pk", "conversation__host")[:MOST_AT_ONCE])


def look(pull_id: int) -> None:
    now = timezone.now()
    if not BotPull.objects.filter(pk=pull_id, look_at__lte=now).update(look_at=now + AGAIN_AFTER):
        return
    # A mark that comes during the look makes its answer stale, and brings another.
    unmarked = BotPull.objects.filter(pk=pull_id, look_at=now + AGAIN_AFTER)
    record = BotPull.objects.select_related("repository__instance").get(pk=pull_id)
    try:
        unmarked.update(outcome=_outcome_of(Forge(record.repository), record), look_at=None)
    except Failure as failure:
        logger.warning("could not learn what became of %s#%s: %s", record.repository, record.number, failure.code)
        if not failure.retryable:
            unmarked.update(look_at=now + AGAIN_AFTER_A_REFUSAL)


def _mark(repository: Repository, which: Q) -> None:
    repository.pulls.filter(which).exclude(outcome__in=BotPull.MERGED).update(look_at=timezone.now())


def _outcome_of(forge: Forge, record: BotPull) -> str:
    # Where pull requests are switched off, Gitea answers as it does for one that was deleted.
    pull = forge.find_pull(record.number) if forge.repo.has_pull_requests else forge.pull(record.number)
    if pull and pull.merged:
        return Outcome.MERGED_UNCHANGED if _is_as_opened(forge, record, pull) else Outcome.MERGED_CHANGED
    return Outcome.OPEN if pull and pull.state == "open" else Outcome.CLOSED


def _is_as_opened(forge: Forge, record: BotPull, pull: Pull) -> bool:
    """Gitea names the branch's head, which may have moved since the merge. The pull request's ref has not."""
    return pull.head.sha == record.first_head or makes_the_same_change(
        Mirror.of(record.repository_id),
        remote_of(forge),
        first=record.first_head,
        ref=pull_ref(pull.number),
        base=pull.merge_base,
    )
