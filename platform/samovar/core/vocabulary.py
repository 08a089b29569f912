"""Plain words for what the records hold as codes. An app gives its own as tables in a module named ``records``.

- ``ACTIONS``, by the action that was audited.
- ``CODES``, by error code.
- ``FIELDS``, by the key in a row's detail or changes, where its target has no field of that name.
- ``VALUES``, by such a key and then by its value, where no field has choices for it.
- ``REASONS``, by action and then by reason, where that is a code.
- ``LEADS``, by action: a function from a row's detail to its link, if that does not lead to its target.
- ``ROUTINE``: those of the ``ACTIONS`` that are frequent and change nothing. Only a search shows them.
"""

from functools import cache
from importlib import import_module
from typing import Any

from django.apps import apps
from django.utils.module_loading import module_has_submodule
from django.utils.translation import gettext as _


@cache
def table(name: str) -> dict[str, Any]:
    """The tables of that name, of all apps together."""
    having = (app for app in apps.get_app_configs() if module_has_submodule(app.module, "records"))
    tables = (getattr(import_module(f"{app.name}.records"), name, {}) for app in having)
    return {key: words for each in tables for key, words in each.items()}


def action_text(action: str) -> str:
    return str(table("ACTIONS").get(action, action))


def code_text(code: str) -> str:
    return str(table("CODES").get(code, code))


def reason_text(action: str, reason: str) -> str:
    return str(table("REASONS").get(action, {}).get(reason, reason))


def actions_called(term: str) -> tuple[list[str], list[str]]:
    """The actions whose words are ``term``, and those whose words contain it."""
    wanted, words = term.casefold(), {action: str(text).casefold() for action, text in table("ACTIONS").items()}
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
    return {"system": "Samovar", "command line": _("command line")}.get(client, client)


def who_text(client: str, username: str) -> str:
    names = {"person": person_text(client, username), "token": token_name(client)}
    if not names["token"]:
        return names["person"]
    return (_("%(person)s, with the token %(token)s") if username else _("token %(token)s")) % names
