"""Asking Gitea who may read a repository's code, and so the bot's sessions about it. In doubt, no."""

import logging
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from gitea_agent.forge import permissions
from gitea_agent.forge.objects import User
from gitea_agent.forge.server import Gitea
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Repository
from samovar.core.readers import Account

logger = logging.getLogger(__name__)

#: A search asks about every repository, and a page of results makes several requests.
REMEMBERED_SECONDS = 10
#: A caller waits no longer for Gitea. An answer that comes later serves their next request.
PATIENCE_SECONDS = 5
#: A question that has waited this long for its turn is dropped, so a Gitea that hangs builds up no queue.
_STALE_SECONDS = 30


class Question(NamedTuple):
    url: str
    gitea_id: int
    #: The tenant's own bot asks, so one tenant never gets another's answer.
    instance_id: int
    account: Account | None


class Answer(NamedTuple):
    may_read: bool | None
    given_at: float


_askers = ThreadPoolExecutor(8, "gitea-readers")
_lock = threading.Lock()
_answers: dict[Question, Future[Answer]] = {}


def readable(project_ids: Collection[int], accounts: Mapping[str, Account]) -> dict[int, bool | None]:
    repositories = list(Repository.objects.filter(project__in=project_ids).select_related("instance"))
    asked = {}
    with _lock:
        _forget_old_answers()
        for repository in repositories:
            instance = repository.instance
            # People sign in at Gitea's public address, and the bot may reach it at another.
            account = accounts.get(instance.url) or accounts.get(repository.url.rsplit("/", 2)[0])
            question = Question(instance.url, repository.gitea_id, instance.pk, account)
            if question not in _answers:
                _answers[question] = _askers.submit(_ask, question, instance.token, time.monotonic())
            asked[repository.project_id] = _answers[question]
    answered = wait(asked.values(), PATIENCE_SECONDS).done
    return {project: answer.result().may_read if answer in answered else None for project, answer in asked.items()}


def _forget_old_answers() -> None:
    oldest = time.monotonic() - REMEMBERED_SECONDS
    for question, answer in list(_answers.items()):
        if answer.done() and (answer.exception() or answer.result().given_at <= oldest):
            del _answers[question]


def _ask(question: Question, token: str, asked_at: float) -> Answer:
    if time.monotonic() - asked_at > _STALE_SECONDS:
        return Answer(None, asked_at)
    gitea, account = Gitea(question.url, token), question.account
    try:
        repo = gitea.repo_with_id(question.gitea_id)
        may_read = repo.is_public or (
            account is not None and permissions.may_read(gitea, repo, User(account.login, account.id))
        )
    except Failure as failure:
        logger.info("%s cannot say who reads repository %s: %s", question.url, question.gitea_id, failure.code)
        return Answer(False if failure.code in ("gitea_not_found", "gitea_forbidden") else None, time.monotonic())
    return Answer(may_read, time.monotonic())
