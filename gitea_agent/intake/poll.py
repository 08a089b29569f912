"""Catch-up. Gitea never sends a delivery twice, so Samovar asks what has happened since it last asked."""

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

from django.db import connection, transaction
from django.db.models import F

from gitea_agent.effects import review_requests
from gitea_agent.forge.repository import Forge
from gitea_agent.forge.server import Gitea, rfc3339
from gitea_agent.intake import outcomes, red_ci, watching
from gitea_agent.intake.admission import drop_closed
from gitea_agent.intake.comment_commands import withdraw
from gitea_agent.intake.lookup import consider, unjudged
from gitea_agent.intake.mentions import mentions
from gitea_agent.intake.organisations import adopt_new_repositories
from gitea_agent.intake.survey import resume_from, rotation, survey
from gitea_agent.intake.timeline import triggers_since
from gitea_agent.messages.failures import Failure
from gitea_agent.models import WAYS, Delivery, Instance, Repository
from gitea_agent.repositories import file
from gitea_agent.triggers import PossibleTrigger, Withdrawal, as_json

logger = logging.getLogger(__name__)

#: Servers that are polled at the same time.
MOST_AT_ONCE = 16


def poll_instances(instances: Iterable[Instance], *, everything: bool) -> list[Failure]:
    """Side by side, and to the end."""

    def poll(instance: Instance) -> list[Failure]:
        with closing(connection):
            return poll_instance(instance, everything=everything)

    with ThreadPoolExecutor(MOST_AT_ONCE) as threads:
        return [failure for failures in threads.map(poll, instances) for failure in failures]


def poll_instance(instance: Instance, *, everything: bool = False) -> list[Failure]:
    """Ask the server what has changed, and visit those repositories, or ``everything``.

    One repository's trouble does not keep the others from being polled.
    """
    gitea, served = (
        Gitea(instance.url, instance.token),
        instance.repositories.exclude(status=Repository.Status.DISABLED),
    )
    repositories = list(served)
    try:
        found = survey(gitea, instance, repositories, everything=everything)
    except Failure as failure:
        logger.warning("could not poll %s: %s", instance, failure.code)
        return [failure]
    failures = adopt_new_repositories(gitea, instance, found)
    adopted = served.exclude(pk__in=[each.pk for each in repositories])
    due: list[Repository] = []
    quiet: list[Repository] = []
    for each in repositories:
        (due if found.calls_for(each) else quiet).append(each)
    _note_quiet(quiet, found.at)
    for repository in [*due, *adopted, *rotation(quiet, found.at)]:
        try:
            visit(repository)
        except Failure as failure:
            logger.warning("could not poll %s: %s", repository, failure.code)
            Repository.objects.filter(pk=repository.pk).update(visit_failed=failure.retryable, tried_at=found.at)
            failures.append(failure)
            if failure.retryable and gitea.is_down():
                return failures
    file.catch_up(instance)
    review_requests.close_those_of_ended_tasks(instance)
    red_ci.poll(instance, everything=everything)
    return failures


def visit(repository: Repository) -> None:
    """It reads all since the last visit, so what a survey cannot see is found late, and is never lost."""
    forge = Forge(repository)
    _, started = forge.repo, forge.now  # Gitea's clock comes with an answer
    file.refresh_if_changed(forge)
    since = resume_from(repository, repository.visited_at)
    changed = {each.number: each for each in forge.issues_changed(since)}
    for number in _edited_mentions(forge, since) - changed.keys():
        try:
            changed[number] = forge.issue(number)
        except Failure:
            _put_off(repository, number, since)
    outcomes.note_changes(repository, changed.values())
    found = []
    for issue in changed.values():
        try:
            found += triggers_since(forge, issue, since)
        except Failure:
            _put_off(repository, issue.number, since)
    for trigger in sorted(unjudged(forge, found), key=lambda trigger: trigger.at):
        consider(forge, trigger, Delivery.POLLED)
    watching.note_changes(forge, changed.values(), started)
    for issue in changed.values():
        if issue.closed_at and issue.state == "closed":
            with transaction.atomic():
                drop_closed(repository, issue.number, issue.closed_at, by="system")
                withdraw(repository, Withdrawal(issue.number, issue.closed_at), by="system")
    Repository.objects.filter(pk=repository.pk).update(
        polled_at=started, visited_at=started, active_at=started if changed else F("active_at"), visit_failed=False
    )


def _note_quiet(repositories: list[Repository], at: datetime) -> None:
    Repository.objects.filter(pk__in=[each.pk for each in repositories]).exclude(polled_at__gt=at).update(polled_at=at)


def _edited_mentions(forge: Forge, since: datetime) -> set[int]:
    """The issues that have one. Gitea does not count a comment's edit as a change of its issue."""
    bot = forge.repository.instance.bot_login
    comments = forge.comments_changed(since)
    return {each.number for each in comments if each.updated_at != each.created_at and mentions(each.body, bot)}


def _put_off(repository: Repository, number: int, since: datetime) -> None:
    """An issue that cannot be read is tried again by itself, and holds up no other."""
    about = {"repository": repository, "repository_name": repository.name, "number": number, "event": Delivery.POLLED}
    waiting = {
        "tenant_id": repository.tenant_id,
        "waiting": as_json(PossibleTrigger(WAYS, number, None, since)),
    }
    key = f"{repository.pk}:{number}:{rfc3339(since)}"
    Delivery.objects.get_or_create(instance=repository.instance, key=key, defaults={**about, **waiting})
