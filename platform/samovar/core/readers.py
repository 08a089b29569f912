"""Who may read a project's code. The app that knows the forge answers, and any other may ask."""

from collections.abc import Callable, Collection, Mapping

from allauth.socialaccount.models import SocialAccount
from msgspec import Struct


class Account(Struct, frozen=True):
    """A user's linked account on one forge. The id names it for good; the login is that of its last sign-in."""

    id: int
    login: str


#: From project ids and a person's accounts, by the address of their forge, to whether the person may read each.
Judge = Callable[[Collection[int], Mapping[str, Account]], dict[int, bool | None]]
_JUDGES: list[Judge] = []


def judges_readers(judge: Judge) -> Judge:
    _JUDGES.append(judge)
    return judge


def may_read(project_ids: Collection[int], user_id: int | None) -> dict[int, bool | None]:
    """Whether each is public, or the user's linked account can read it. None where the forge did not answer."""
    if not project_ids:
        return {}
    linked = SocialAccount.objects.filter(user=user_id).values_list("provider", "uid", "extra_data") if user_id else ()
    accounts = {url: Account(int(uid), about.get("login", "")) for url, uid, about in linked if uid.isdecimal()}
    return {project: may for judge in _JUDGES for project, may in judge(project_ids, accounts).items()}
