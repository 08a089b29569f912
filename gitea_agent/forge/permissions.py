"""Who may write a repository's code or issues, and who may read them. No single route of Gitea's tells that."""

from urllib.parse import quote

from msgspec import Struct

from gitea_agent.forge.client import unless_refused
from gitea_agent.forge.objects import NOBODY, Repo, User
from gitea_agent.forge.server import Gitea, path_of
from gitea_agent.messages.failures import Failure

CODE, ISSUES, PULLS = "repo.code", "repo.issues", "repo.pulls"
_OWNING = ("admin", "owner")
_WRITING = ("write", *_OWNING)
_READING = ("read", *_WRITING)


class _Permission(Struct):
    permission: str
    user: User


class _Team(Struct):
    id: int
    units_map: dict[str, str] | None = None

    def has(self, levels: tuple[str, ...], unit: str = CODE) -> bool:
        return (self.units_map or {}).get(unit) in levels


def may_write(gitea: Gitea, repo: Repo, user: User) -> bool | None:
    """None if Gitea does not tell."""
    if user.id <= 0:
        return None
    if _owns(user, repo):
        return True
    with unless_refused():
        if found := _permission(gitea, repo, user):
            # It says "read" of someone who writes through a team, so that alone is no refusal.
            return found.permission in _WRITING or _writes_through_team(gitea, repo, user)
    return None


def may_read(gitea: Gitea, repo: Repo, user: User) -> bool:
    if _owns(user, repo):
        return True
    # Of a team's member this tells the team's level, whatever that says of code.
    found, path = _permission(gitea, repo, user), path_of(repo)
    if found and found.permission in (_OWNING if repo.private or found.user.restricted else _READING):
        return True
    if _lists(gitea, f"{path}/collaborators", user):
        return True
    teams = gitea.api.if_allowed(f"{path}/teams", list[_Team]) or []
    # A bot may not see who is in a team that it is not in, but it sees whom the teams give as reviewers.
    all_read = teams and all(team.has(_READING) for team in teams)
    reviewers = gitea.api.if_allowed(f"{path}/reviewers", list[User]) if all_read else None
    return any(each.id == user.id for each in reviewers or []) or any(
        _lists(gitea, f"/teams/{team.id}/members", user) for team in teams if team.has(_READING)
    )


def has_right(gitea: Gitea, repo: Repo, user: User, unit: str, *, to_write: bool, writes_code: bool) -> bool:
    """Whether Gitea confirms a right to the issues or the pull requests, which a team can have apart from code."""
    levels, found = _WRITING if to_write else _READING, _permission(gitea, repo, user)
    if _owns(user, repo) or (found and found.permission in _OWNING):
        return True
    # A collaborator has one level for everything.
    if (not to_write or (found and found.permission in levels)) and _lists(
        gitea, f"{path_of(repo)}/collaborators", user
    ):
        return True
    with unless_refused():
        teams = _teams(gitea, repo)
        # Whoever writes code does so as a collaborator or through one of these, even if the bot cannot see which.
        if writes_code and all(team.has(levels, unit) for team in teams if team.has(_WRITING)):
            return True
        return any(_lists(gitea, f"/teams/{team.id}/members", user) for team in teams if team.has(levels, unit))
    return False


def sees_all_teams(gitea: Gitea, repo: Repo) -> bool:
    return _writes_through_team(gitea, repo, NOBODY) is not None


def is_the_organisation(gitea: Gitea, repo: Repo, user: User) -> bool:
    """Gitea credits a deploy key's push to the repository's owner, even if that is no person."""
    return _owns(user, repo) and _teams_if_any(gitea, repo) is not None


def _owns(user: User, repo: Repo) -> bool:
    return isinstance(repo.owner, User) and repo.owner.id == user.id


def _permission(gitea: Gitea, repo: Repo, user: User) -> _Permission | None:
    """Only a repository's admin may ask. The login may have passed to someone else."""
    found = gitea.api.if_allowed(f"{path_of(repo)}/collaborators/{quote(user.login, safe='')}/permission", _Permission)
    return found if found and found.user.id == user.id else None


def _teams(gitea: Gitea, repo: Repo) -> list[_Team]:
    return _teams_if_any(gitea, repo) or []


def _teams_if_any(gitea: Gitea, repo: Repo) -> list[_Team] | None:
    try:
        return gitea.api.get(f"{path_of(repo)}/teams", list[_Team])
    except Failure as failure:
        if failure.code != "gitea_refused":  # what it answers for a repository that no organisation owns
            raise
        return None


def _writes_through_team(gitea: Gitea, repo: Repo, user: User) -> bool | None:
    teams = _teams(gitea, repo)
    answers = [_lists(gitea, f"/teams/{team.id}/members", user) for team in teams if team.has(_WRITING)]
    return any(answers) or (None if None in answers else False)


def _lists(gitea: Gitea, path: str, user: User) -> bool | None:
    with unless_refused():
        return any(each.id == user.id for each in gitea.api.pages(path, User))
    return None
