"""Telling a bad file's commit what is wrong with it, once."""

import logging
from datetime import datetime, timedelta

import msgspec
from django.conf import settings
from django.utils import timezone

from gitea_agent.forge import actions
from gitea_agent.forge.repository import Forge, file_url
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Repository
from gitea_agent.repositories.file_check import Problem
from gitea_agent.repository_file import PATH
from samovar.core.text import shorten

logger = logging.getLogger(__name__)

CONTEXT = "samovar/config"
LONGEST = 2000


def problems_of(repository: Repository) -> list[Problem]:
    return msgspec.convert(repository.file_problems, list[Problem])


def post(forge: Forge) -> None:
    """Whoever moves ``file_report_at`` forward has the turn until then, and looks on Gitea before it writes."""
    repository, commit = forge.repository, forge.repository.file_bad_commit
    due = repository.file_report_at
    if not (due and due <= timezone.now() and (turn := _move(repository, due, _later()))):
        return
    try:
        if CONTEXT not in {each.context for each in actions.statuses(forge, commit)}:
            if not (turn := _move(repository, turn, _later())):  # the look may have used up the turn
                return
            problems, language = problems_of(repository), repository.language
            said = " ".join(each.in_words(language) for each in problems)
            description = shorten(notices.say(language, "file_refused", path=PATH, problems=said), LONGEST)
            url = f"{file_url(repository, commit, PATH, raw=False)}#L{problems[0].line or 1}"
            forge.post_status(commit, context=CONTEXT, state="failure", description=description, url=url)
    except Failure as failure:
        logger.warning("could not set %s on %s of %s: %s", CONTEXT, commit, repository, failure.code)
        if failure.retryable or failure.code == "gitea_token_rejected":
            return
    _move(repository, turn, None)


def _later() -> datetime:
    """By then, a request that was sent now has ended."""
    return timezone.now() + timedelta(seconds=3 * settings.GITEA_SECONDS)


def _move(repository: Repository, old: datetime | None, new: datetime | None) -> datetime | None:
    """``new``, unless somebody else has moved it first."""
    return new if Repository.objects.filter(pk=repository.pk, file_report_at=old).update(file_report_at=new) else None
