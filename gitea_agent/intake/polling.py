"""Catch-up. Gitea never sends a delivery twice, so Samovar asks what has happened since it last asked."""

import logging
from datetime import datetime, timedelta

from django.db import transaction

from gitea_agent.connecting import adopt
from gitea_agent.failures import Failure
from gitea_agent.gitea.client import Client
from gitea_agent.gitea.forge import Forge, rfc3339
from gitea_agent.gitea.objects import Issue, Repo
from gitea_agent.intake.commands import withdraw
from gitea_agent.intake.discovery import triggers_since
from gitea_agent.intake.lookup import consider, unjudged
from gitea_agent.intake.triggers import Lead, Withdrawal, as_json
from gitea_agent.models import Delivery, Instance, Repository, Way

logger = logging.getLogger(__name__)

#: Gitea stamps a row before it commits it, and in whole seconds.
OVERLAP = timedelta(seconds=10)
#: After so many in a row, it is Gitea that is down.
MOST_OUTAGES = 3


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
            if len(failures) >= MOST_OUTAGES and all(each.retryable for each in failures[-MOST_OUTAGES:]):
                break
    return failures


def poll(repository: Repository) -> None:
    forge = Forge(repository)
    path, started = forge.path, forge.now
    since = max((repository.polled_at or repository.connected_at) - OVERLAP, repository.connected_at)
    changed = {each.number: each for each in forge.pages(f"{path}/issues", Issue, state="all", since=rfc3339(since))}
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


def _put_off(repository: Repository, number: int, since: datetime) -> None:
    """An issue that cannot be read is tried again by itself, and holds up no other."""
    about = {"repository": repository, "repository_name": repository.name, "number": number, "event": Delivery.POLLED}
    lead = {"tenant_id": repository.tenant_id, "waiting": as_json(Lead(list(Way), number, None, since))}
    key = f"{repository.pk}:{number}:{rfc3339(since)}"
    Delivery.objects.get_or_create(instance=repository.instance, key=key, defaults={**about, **lead})


def _adopt_new_repositories(instance: Instance) -> None:
    known = set(instance.repositories.values_list("gitea_id", flat=True))
    for organisation, since in instance.organisations.items():
        for repo in Client(instance.url, instance.token).pages(f"/orgs/{organisation}/repos", Repo):
            if repo.id not in known and repo.permissions and repo.permissions.push:
                adopt(instance, repo, datetime.fromisoformat(since))
