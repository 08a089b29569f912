"""Plain words for what the records hold as codes. An app adds its own in a module named ``records``."""

from collections.abc import Callable
from functools import cache
from typing import Any

from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext as _

#: By the action that was audited.
ACTIONS: dict[str, Any] = {}
#: By error code.
CODES: dict[str, Any] = {}
#: By the key in a row's detail or changes, where its target has no field of that name.
FIELDS: dict[str, Any] = {}
#: By action: where a row leads, given its detail, if not to its target.
LEADS: dict[str, Callable[[dict[str, Any]], str]] = {}


@cache
def load() -> None:
    autodiscover_modules("records")


def action_text(action: str) -> str:
    load()
    return str(ACTIONS.get(action, action))


def code_text(code: str) -> str:
    load()
    return str(CODES.get(code, code))


def actions_called(term: str) -> tuple[list[str], list[str]]:
    """The actions whose words are ``term``, and those whose words contain it."""
    load()
    wanted, words = term.casefold(), {action: str(text).casefold() for action, text in ACTIONS.items()}
    return [key for key in words if words[key] == wanted], [key for key in words if wanted in words[key]]


def token_name(client: str) -> str:
    return client.removeprefix("token:") if client.startswith("token:") else ""


def person_text(client: str, username: str) -> str:
    """Empty for a token whose user is not recorded. Its name is no clue, since somebody else may have that now."""
    kind, __, name = client.partition(":")
    if username or kind in ("user", "token"):
        return username or (name if kind == "user" else "")
    if kind == "gitea":
        return _("%(login)s on Gitea") % {"login": name}
    return {"system": "Samovar", "command line": _("The command line")}.get(client, client)


def who_text(client: str, username: str) -> str:
    names = {"person": person_text(client, username), "token": token_name(client)}
    if not names["token"]:
        return names["person"]
    return (_("%(person)s, with the token %(token)s") if username else _("The token %(token)s")) % names
