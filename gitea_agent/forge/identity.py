"""Whether two addresses lead to one account on one Gitea. Each is asked with the token that was given for it.

No answer of Gitea's names the server: many have the same ROOT_URL, and a copy shares even its keys and dates.
So the bot changes something harmless through one address, and looks for the change through the other.
"""

from collections.abc import Iterable

from msgspec import Struct

from gitea_agent.forge.objects import Id, Repo, Time
from gitea_agent.forge.server import Gitea, path_of
from gitea_agent.messages.failures import Failure


class _Account(Struct, frozen=True):
    id: Id
    login: str
    created: Time | None = None


def is_same(one: Gitea, other: Gitea, repo_ids: Iterable[int]) -> bool | None:
    """None if that cannot be told now. Only ``one`` is written to, and only in one of those repositories."""
    try:
        if one.api.get("/user", _Account) != other.api.get("/user", _Account):
            return False
        for repo_id in repo_ids:
            here, there = (each.find_repo_with_id(repo_id) for each in (one, other))
            if here and there:
                return here.full_name == there.full_name and _shares_a_change(one, other, here)
    except Failure:
        pass
    return None


def _shares_a_change(one: Gitea, other: Gitea, repo: Repo) -> bool | None:
    """The change is whether the bot watches the repository, and it is taken back."""
    path = f"{path_of(repo)}/subscription"

    def watches(gitea: Gitea) -> bool:
        return gitea.api.find(path, dict) is not None

    before, seen = watches(one), []
    try:
        one.api.send("DELETE" if before else "PUT", path)
        seen.append(watches(other))
        if watches(one) == before:  # something else is changing it too
            return None
    finally:
        one.api.send("PUT" if before else "DELETE", path)
    seen.append(watches(other))
    return True if seen == [not before, before] else False if seen[0] == seen[1] else None
