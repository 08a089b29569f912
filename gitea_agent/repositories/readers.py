"""Asking Gitea who may read a repository's code, and so the bot's sessions about it. In doubt, no."""

import logging
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from msgspec import Struct

from gitea_agent.forge.client import Client
from gitea_agent.forge.objects import Repo, User
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Repository
from samovar.core.readers import Account

logger = logging.getLogger(__name__)

T = TypeVar("T")

#: A search asks about every repository, and a page of results makes several requests.
REMEMBERED_SECONDS = 10
#: A caller waits no longer for Gitea. An answer that comes later serves their next request.
PATIENCE_SECONDS = 5
#: A question that has waited this long for its turn is dropped, so a Gitea that hangs builds up no queue.
_STALE_SECONDS = 30
_OWNING = ("admin", "owner")
_READING = ("read", "write", *_OWNING)


class Person(Struct):
    id: int
    restricted: bool = False


class Permission(Struct):
    permission: str
    user: Person


class Team(Struct):
    id: int
    units_map: dict[str, str] | None = None

    @property
    def reads_code(self) -> bool:
        return (self.units_map or {}).get("repo.code") in _READING


class Question(NamedTuple):
    url: str
    gitea_id: int
    #: The tenant's own bot asks, so one tenant never gets another's answer.
    instance_id: int
    account: Account | None


class Answer(NamedTuple):
    may_read: bool
    given_at: float


_askers = ThreadPoolExecutor(8, "gitea-readers")
_lock = threading.Lock()
_answers: dict[Question, Future[Answer]] = {}


def readable(project_ids: Collection[int], accounts: Mapping[str, Account]) -> set[int]:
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
    return {project for project, answer in asked.items() if answer in answered and answer.result().may_read}


def _forget_old_answers() -> None:
    oldest = time.monotonic() - REMEMBERED_SECONDS
    for question, answer in list(_answers.items()):
        if answer.done() and (answer.exception() or answer.result().given_at <= oldest):
            del _answers[question]


def _ask(question: Question, token: str, asked_at: float) -> Answer:
    if time.monotonic() - asked_at > _STALE_SECONDS:
        return Answer(False, asked_at)
    gitea, account = Client(question.url, token), question.account
    try:
        repo = gitea.get(f"/repositories/{question.gitea_id}", Repo)
        may_read = repo.is_public or (account is not None and _reads(gitea, repo, account))
    except Failure as failure:
        logger.info("%s cannot say who reads repository %s: %s", question.url, question.gitea_id, failure.code)
        may_read = False
    return Answer(may_read, time.monotonic())


def _reads(gitea: Client, repo: Repo, account: Account) -> bool:
    if isinstance(repo.owner, User) and repo.owner.id == account.id:
        return True
    path = f"/repos/{quote(repo.full_name)}"
    # Only a repository's admin may ask this. Of a team's member it tells the team's level, whatever that says of code.
    found = _if_allowed(gitea, f"{path}/collaborators/{quote(account.login, safe='')}/permission", Permission)
    if found and found.user.id == account.id:
        enough = _OWNING if repo.private or found.user.restricted else _READING
        if found.permission in enough:
            return True
    return _lists(gitea, f"{path}/collaborators", account) or _reads_through_team(gitea, path, account)


def _reads_through_team(gitea: Client, path: str, account: Account) -> bool:
    teams = _if_allowed(gitea, f"{path}/teams", list[Team]) or []
    # A bot may not see who is in a team that it is not in, but it sees whom the teams give as reviewers.
    if teams and all(team.reads_code for team in teams):
        reviewers = _if_allowed(gitea, f"{path}/reviewers", list[Person]) or []
        if any(person.id == account.id for person in reviewers):
            return True
    return any(_lists(gitea, f"/teams/{team.id}/members", account) for team in teams if team.reads_code)


def _lists(gitea: Client, path: str, account: Account) -> bool:
    try:
        return any(person.id == account.id for person in gitea.pages(path, Person))
    except Failure as failure:
        if failure.retryable:
            raise
        return False


def _if_allowed(gitea: Client, path: str, shape: type[T]) -> T | None:
    try:
        return gitea.get(path, shape)
    except Failure as failure:
        if failure.retryable:
            raise
        return None
