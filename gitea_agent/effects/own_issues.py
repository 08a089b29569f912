"""Opening the issue that a task needs before it can start, exactly once.

A key is ``KIND:DIGEST:N``. Its marker leaves N out, so that an issue can take the place of one that was deleted.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from gitea_agent import holders
from gitea_agent.effects import chores, records
from gitea_agent.forge import issues, reach
from gitea_agent.forge.objects import Issue
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.messages.sanitize import safe_comment, safe_commit_message
from gitea_agent.models import Effect, Repository, TriggerKind
from samovar.core.text import shorten

LONGEST_TITLE = 200
#: Further than any two clocks are apart.
_MARGIN = timedelta(days=1)
_EVER = datetime(2000, 1, 1, tzinfo=UTC)


class Busy(Exception):
    """Another process is opening it just now."""


def open_once(forge: Forge, kind: TriggerKind, name: str, *, title: str, body: str) -> Issue:
    """The issue of that kind and name, as it is now. It is opened if there has been none, or that was deleted."""
    number = 0
    while True:
        effect, _ = Effect.objects.get_or_create(
            repository=forge.repository,
            key=_key(kind, name, number),
            defaults={"kind": Effect.Kind.OWN_ISSUE, "number": 0},
        )
        if effect.state == Effect.State.INTENDED:
            return _open(forge, effect, title, body)
        number = int(effect.remote_id)
        if isinstance(found := reach.issue_or_cause(forge, number), Issue):
            return found
        if found != "issue_deleted":
            raise Failure(found)


def was_tried(repository: Repository, kind: TriggerKind, name: str) -> bool:
    """If so, Gitea may have the issue already."""
    return repository.effects.filter(key=_key(kind, name, 0), tries__gt=0).exists()


def find(forge: Forge, effect: Effect) -> Issue | None:
    """A request that timed out can land after its repeat, and then the first issue stands."""
    since = _EVER if effect.key.startswith(TriggerKind.SCHEDULE) else effect.created_at - _MARGIN
    marker, listed = _marker(effect), issues.filed_by_the_bot(forge, since)
    found = [each for each in listed if forge.is_bot(each.user) and marker in each.body]
    found.sort(key=lambda each: (str(each.number) != effect.remote_id, each.number))
    for duplicate in found[1:]:
        with suppress(Failure):
            chores.withdraw(forge, duplicate)
    return next(iter(found), None)


def _open(forge: Forge, effect: Effect, title: str, body: str) -> Issue:
    """Even a first try looks for it: the database may be from a backup that is older."""
    if isinstance(repo := reach.repo_or_cause(forge), str):
        raise Failure(repo)
    if not repo.takes_issues:
        raise Failure("issues_off")
    now, row = timezone.now(), Effect.objects.filter(pk=effect.pk, state=Effect.State.INTENDED)
    free = Q(held_until=None) | Q(held_until__lte=now)
    if effect.holder and holders.is_dead(effect.holder):
        free |= Q(holder=effect.holder)
    until = now + timedelta(seconds=settings.LEASE_SECONDS)
    if not row.filter(free).update(holder=holders.me(), held_until=until):
        raise Busy
    try:
        records.begin(effect)
        if not (issue := find(forge, effect)):
            secrets = forge.repository.instance.known_secrets
            title = safe_commit_message(safe_comment(" ".join(title.split()), secrets=secrets)).partition("\n")[0]
            body = f"{safe_comment(body, secrets=secrets)}\n\n{_marker(effect)}"
            issue = issues.file_issue(forge, title=shorten(title, LONGEST_TITLE, "…"), body=body)
            issue = (records.was_repeated(effect) and find(forge, effect)) or issue
    except Failure:
        row.filter(held_until=until).update(holder="", held_until=None)
        raise
    records.conclude(effect, Effect.State.CONFIRMED, issue.number, issue.html_url)
    return issue


def _key(kind: TriggerKind, name: str, replaces: int) -> str:
    return f"{kind}:{chores.digest(name)}:{replaces}"


def _marker(effect: Effect) -> str:
    repository, name = effect.repository, effect.key.rpartition(":")[0]
    digest = chores.digest(f"{repository.instance.hook_key}:{repository.gitea_id}:{name}")
    return f"<!-- samovar:{name.partition(':')[0]} {digest} -->"
