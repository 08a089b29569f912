"""Catch-up. Gitea never sends a delivery twice, so Samovar asks what has happened since it last asked."""

import logging
from datetime import datetime, timedelta

from django.db import transaction

from gitea_agent.forge.repository import Forge, rfc3339
from gitea_agent.forge.server import Gitea
from gitea_agent.intake.comment_commands import withdraw
from gitea_agent.intake.lookup import consider, unjudged
from gitea_agent.intake.mentions import mentions
from gitea_agent.intake.timeline import triggers_since
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Delivery, Instance, Repository, TriggerKind
from gitea_agent.repositories.connect import adopt
from gitea_agent.triggers import PossibleTrigger, Withdrawal, as_json

logger = logging.getLogger(__name__)

#: Gitea stamps a row before it commits it, and in whole seconds.
OVERLAP = timedelta(seconds=10)


def poll_instance(instance: Instance) -> list[Failure]:
    """One repository's trouble does not keep the others from being polled."""
    failures = []
    try:
        _adopt_new_repositories(instance)
    except Failure as failure:
        logger.warning("could not list the organisations of %s: %s", instance, failure.code)
        failures.append(failure)
    for repository in instance.repositories.exclude(status=Repository.Status.DISABLED):
        try:
            poll(repository)
        except Failure as failure:
            logger.warning("could not poll %s: %s", repository, failure.code)
            failures.append(failure)
            if failure.retryable and Forge(repository).is_down():
                break
    return failures


def poll(repository: Repository) -> None:
    forge = Forge(repository)
    _, started = forge.repo, forge.now  # Gitea's clock comes with an answer
    since = max((repository.polled_at or repository.connected_at) - OVERLAP, repository.connected_at)
    changed = {each.number: each for each in forge.issues_changed(since)}
    for number in _edited_mentions(forge, since) - changed.keys():
        try:
            changed[number] = forge.issue(number)
        except Failure:
            _put_off(repository, number, since)
    found = []
    for issue in changed.values():
        try:
            found += triggers_since(forge, issue, since)
        except Failure:
            _put_off(repository, issue.number, since)
    for trigger in sorted(unjudged(forge, found), key=lambda trigger: trigger.at):
        consider(forge, trigger, Delivery.POLLED)
    for issue in changed.values():
        if issue.closed_at and issue.state == "closed":
            with transaction.atomic():
                withdraw(repository, Withdrawal(issue.number, issue.closed_at), by="system")
    Repository.objects.filter(pk=repository.pk).update(polled_at=started)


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
        "waiting": as_json(PossibleTrigger(list(TriggerKind), number, None, since)),
    }
    key = f"{repository.pk}:{number}:{rfc3339(since)}"
    Delivery.objects.get_or_create(instance=repository.instance, key=key, defaults={**about, **waiting})


def _adopt_new_repositories(instance: Instance) -> None:
    """One that was not there at the last look is new since then, however long its history."""
    known = set(instance.repositories.values_list("gitea_id", flat=True))
    for organisation, since in instance.organisations.items():
        repos, listed_at = Gitea(instance.url, instance.token).writable_repos(organisation)
        for repo in repos:
            if repo.id not in known:
                adopt(instance, repo, datetime.fromisoformat(since))
        _note_listing(instance, organisation, listed_at - OVERLAP)


@transaction.atomic
def _note_listing(instance: Instance, organisation: str, at: datetime) -> None:
    row = Instance.objects.select_for_update(no_key=True).get(pk=instance.pk)
    if at > datetime.fromisoformat(row.organisations[organisation]):
        row.organisations[organisation] = at.isoformat()
        row.save(update_fields=["organisations"])
