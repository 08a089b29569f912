"""Keeping a repository's row in step with the ``.gitea/samovar.toml`` of its default branch."""

import logging
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from gitea_agent import wake
from gitea_agent.forge import trees
from gitea_agent.forge.objects import Repo
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Instance, Repository
from gitea_agent.repositories import file_check, file_status, review_switch, schedules
from gitea_agent.repositories.file_check import BadFile, Problem
from gitea_agent.repository_file import PATH
from samovar.core.audit import audit

logger = logging.getLogger(__name__)

#: How many files one connection or one poll reads. The next poll goes on.
MOST_AT_ONCE = 25
#: Gitea's times are whole seconds, so a second push can leave ``updated_at`` as it was.
_SETTLED = timedelta(seconds=2)
_FOUND = ("file", "file_commit", "file_problems", "file_bad_commit", "file_tip", "file_entry", "file_report_at")


def refresh(forge: Forge) -> None:
    """Put the file in force as it is now, or note what is wrong with it. Nothing else changes ``Repository.file``.

    A reading is stored only if no other was stored since the row was loaded, which was before Gitea was asked. So a
    slow one cannot put an older file in force: it starts again.
    """
    repository = forge.repository
    while not _store(repository, _read(forge), forge.now):
        repository.refresh_from_db(fields=[*_FOUND, "file_version"])
        forge.refresh()
    repository.refresh_from_db(fields=_FOUND)  # not the version, which goes with the age of ``forge.repo``
    schedules.sync(repository)
    file_status.post(forge)


def refresh_if_changed(forge: Forge) -> None:
    """For a poll's visit, at no request unless something was pushed. A failure holds up nothing else."""
    if _stamp(forge.repo) != forge.repository.file_stamp or not forge.repo.updated_at:
        try_refresh(forge)


def require_current(forge: Forge, tip: str) -> None:
    """For a task, which has just fetched the default branch and found it at ``tip``."""
    forge.repository.refresh_from_db(fields=_FOUND)
    if forge.repository.file_tip != tip:
        refresh(forge)


def note_push(repository: Repository) -> None:
    """If the job's message is lost, the next poll reads the file."""
    Repository.objects.filter(pk=repository.pk).update(file_due=True, file_version=F("file_version") + 1)
    wake.read_file(repository.pk)


def catch_up(instance: Instance, among: Iterable[Repository] | None = None) -> None:
    """Read the files that are due, and post the statuses that are owed."""
    due = instance.repositories.filter(Q(file_due=True) | Q(file_report_at__lte=timezone.now()))
    due = due.exclude(status=Repository.Status.DISABLED).order_by("file_version", "pk")
    if among is not None:
        due = due.filter(pk__in=[each.pk for each in among])
    for repository in due[:MOST_AT_ONCE]:
        forge = Forge(repository)
        if not try_refresh(forge) and forge.is_down():
            return


def try_refresh(forge: Forge) -> bool:
    """After a refusal, as for a deleted repository, the next try waits for the repository's turn in the poll."""
    if forge.repository.status == Repository.Status.DISABLED:
        return False
    try:
        refresh(forge)
    except Failure as failure:
        logger.warning("could not read the file of %s: %s", forge.repository, failure.code)
        rows = Repository.objects.filter(pk=forge.repository.pk)
        rows.update(file_due=failure.retryable, file_stamp="", file_version=F("file_version") + 1)
        if not failure.retryable:  # that reading starts afresh, and so finds again any status that is owed
            rows.update(file_report_at=None, file_entry="", file_tip="")
        return False
    return True


def _read(forge: Forge) -> dict[str, Any]:
    """The columns to change."""
    repository, repo = forge.repository, forge.repo
    is_settled = repo.updated_at and forge.now - repo.updated_at >= _SETTLED
    tip = trees.tip(forge, repo.default_branch) if repo.shows_code and not repo.empty else ""
    if not (tip or repo.empty) and forge.refresh().default_branch != repo.default_branch:
        return _read(forge)  # it was renamed this moment
    changes: dict[str, Any] = {"file_tip": tip, "file_stamp": _stamp(repo) if is_settled else "", "file_due": False}
    if tip and tip == repository.file_tip:
        return changes
    entry = trees.entry(forge, tip, PATH) if tip else None
    changes["file_entry"] = f"{entry.mode} {entry.sha}" if entry else ""
    if entry and changes["file_entry"] == repository.file_entry:
        return changes
    try:
        stated = _parse(forge, entry) if entry else {}
    except BadFile as bad:
        problems, commit = msgspec.to_builtins(bad.problems), trees.last_change(forge, tip, PATH)
        return changes | {"file_problems": problems, "file_bad_commit": commit, "file_report_at": timezone.now()}
    mended: dict[str, Any] = {"file_problems": [], "file_bad_commit": "", "file_report_at": None}
    return changes | mended | {"file": stated, "file_commit": tip if entry else ""}


def _parse(forge: Forge, entry: trees.Entry) -> dict[str, Any]:
    if not entry.is_file:
        raise BadFile(Problem("not_a_file"))
    file_check.require_size(entry.size)
    return file_check.parse(trees.content(forge, entry))


@transaction.atomic
def _store(repository: Repository, changes: dict[str, Any], now: datetime) -> bool:
    unchanged = Repository.objects.filter(pk=repository.pk, file_version=repository.file_version)
    if not unchanged.update(**changes, file_version=F("file_version") + 1):
        return False
    review_switch.note(repository.pk, now)
    if changes.get("file_bad_commit"):
        audit("repository.file_refused", repository, commit=changes["file_bad_commit"])
    elif changes.get("file", repository.file) != repository.file:
        audit("repository.file_changed", repository, commit=changes["file_tip"])
    return True


def _stamp(repo: Repo) -> str:
    """It changes with each push, and with the choice of the default branch."""
    return f"{repo.updated_at} {repo.empty} {repo.shows_code} {repo.default_branch}"
