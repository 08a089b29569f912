"""Every route of the site, read from the URL configuration, so that a new one is walked without being listed."""

import re
from typing import NamedTuple

from django.apps import apps
from django.urls import get_resolver

from capabilities.models import Approval
from memory_search.models import Session, Source, Widening

_PARAMETER = re.compile(r"\(\?P<(\w+)>[^)]*\)|<(?:\w+:)?(\w+)>")
_BY_BASENAME = {"memory-session": Session, "memory-source": Source, "memory-widening": Widening}
_METHODS = ("get", "post", "put", "patch", "delete")


class Route(NamedTuple):
    name: str
    path: str
    methods: tuple[str, ...]
    #: Whether the path names one of the world's rows.
    of_a_row: bool

    @property
    def is_rest(self):
        return self.path.startswith("/api/")


def routes(world):
    for pattern, entry in _walk(get_resolver().url_patterns, "/"):
        if pattern.startswith(("/admin/", "/api/")) and entry.name not in (None, "app_list"):
            view = entry.callback
            path, filled = _PARAMETER.subn(lambda found: _value(found[1] or found[2], pattern, view, world), pattern)  # noqa: B023
            if hasattr(view, "cls"):
                methods = [each for each in _METHODS if each in getattr(view, "actions", dir(view.cls))]
            else:
                methods = ["get"] if entry.name.endswith("_changelist") else ["get", "post"]
            yield Route(entry.name, path.replace("$", ""), tuple(methods), bool(filled))


def _walk(entries, prefix):
    for entry in entries:
        pattern = prefix + str(entry.pattern).removeprefix("^")
        if hasattr(entry, "url_patterns"):
            yield from _walk(entry.url_patterns, pattern)
        else:
            yield pattern, entry


def _value(parameter, pattern, view, world):
    if parameter == "code":
        return world.tool.code
    if pattern.startswith("/admin/"):
        return str(world.rows[apps.get_model(*pattern.split("/")[2:4])].pk)
    model = _BY_BASENAME.get(view.initkwargs["basename"]) or view.cls.queryset.model
    return str(getattr(world.rows[model], {Approval: "uuid", Session: "native_id"}.get(model, "pk")))


def pages(world):
    """The addresses that an operator can open in the console, by a name for each."""
    skipped = re.compile(r"(_history|_delete|login|logout|jsi18n|choose-tenant)$")
    found = {each.name: each.path for each in routes(world) if not each.is_rest and not skipped.search(each.name)}
    found |= {f"task_{state}": f"/admin/gitea_agent/task/{task.pk}/change/" for state, task in world.tasks.items()}
    return found | {"account": "/account/", "results": "/admin/memory_search/session/search/?query=total"}
