"""A row of the audit trail as a person finds and reads it, for the console and for REST."""

import re
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils.formats import date_format
from django.utils.text import capfirst
from django.utils.timezone import localtime
from django.utils.translation import gettext as _

from samovar.core import vocabulary
from samovar.core.models import AuditEvent, User
from samovar.core.storage.search import among_the_newest_q

#: How a row names its target, as in ``task:12``.
LABEL = re.compile("([a-z]+):([0-9]{1,18})")
#: Keys of a row's detail that say nothing more than its changes, where it has those.
_SUMMARIES = ("changes", "changed", "settings", "was", "old", "new")


def ways_to_find(term: str, tenant_id: int) -> list[Q]:
    """A whole name is found in the whole trail, each way by its own index, and a part of one in the newest rows."""
    if label := LABEL.fullmatch(term):
        acted = [Q(**{f"{label[1]}_id": label[2]})] if label[1] in ("user", "token") else []
        return [Q(target=term), Q(actor=term), *acted]
    exact, similar = vocabulary.actions_called(term)
    columns = ["action", "actor", "username", "target_name"]
    in_part = Q(*((f"{column}__icontains", term) for column in [*columns, "error_code"]), _connector=Q.OR)
    about = Q(detail__user=term) | Q(detail__sender=term)
    return [
        *(Q(**{column: term}) for column in columns),
        *(Q(actor=f"{kind}:{term}") for kind in ("token", "user", "gitea")),
        *(Q(action=action) for action in exact),
        Q(user_id=models.Subquery(User.objects.filter(username=term).values("pk"))),
        (in_part | Q(action__in=similar) | about) & among_the_newest_q(AuditEvent, tenant_id),
    ]


@cache
def model_named(kind: str) -> type[models.Model] | None:
    admin.autodiscover()  # A command has not loaded the pages.
    found = [model for model in apps.get_models() if model._meta.model_name == kind]
    return max(found, key=admin.site.is_registered, default=None)


def link_to(kind: str, pk: object) -> str:
    """An admin's way to a row's page. It leads through the trail, which says so if the row is gone by then."""
    model = model_named(kind)
    if pk is None or model is None or not admin.site.is_registered(model):
        return ""
    return reverse("admin:core_auditevent_changelist", query={"open": f"{kind}:{pk}"})


def target_link(event: AuditEvent) -> str:
    if lead := vocabulary.table("LEADS").get(event.action):
        return lead(event.detail)
    kind, __, pk = event.target.partition(":")
    return "" if kind == "tenant" else link_to(kind, pk)


def target_text(event: AuditEvent) -> str:
    """An older row has no name of its own, but its detail often has one."""
    names = (event.detail.get(key) for key in ("capability", "name", "user", "slug"))
    if name := event.target_name or next(filter(None, names), ""):
        return str(name)
    kind, __, pk = event.target.partition(":")
    model = model_named(kind)
    return f"{model._meta.verbose_name} {pk}" if model and admin.site.is_registered(model) else ""


def whose(event: AuditEvent) -> str:
    """What tells a token, a grant or a delivery from the others of its name."""
    owners = {"token": ["user"], "grant": ["holder", "user"], "delivery": ["sender"]}
    keys = owners.get(event.target.partition(":")[0], [])
    return ", ".join(event.detail[key] for key in keys if event.detail.get(key))


def change_texts(event: AuditEvent) -> list[tuple[str, str]]:
    def text(change: dict[str, Any]) -> str:
        if change.get("hidden"):
            return _("changed (the value is not kept)")
        return " → ".join(_value(event, change["field"], change[side]) for side in ("old", "new"))

    return [(_label(event, change["field"]), text(change)) for change in event.changes]


def detail_texts(event: AuditEvent) -> list[tuple[str, str]]:
    told = {change["field"] for change in event.changes}.union(_SUMMARIES if event.changes else ())
    return [
        (_label(event, key), _value(event, key, value))
        for key, value in event.detail.items()
        if key not in told and value not in ("", None, [])
    ]


def _field(event: AuditEvent, name: str) -> Any:
    model = model_named(event.target.partition(":")[0])
    return next((each for each in model._meta.fields if each.name == name), None) if model else None


def _label(event: AuditEvent, name: str) -> str:
    field = _field(event, name)
    return str(capfirst(vocabulary.table("FIELDS").get(name) or (field.verbose_name if field else name)))


def _value(event: AuditEvent, name: str, value: Any) -> str:
    if isinstance(value, bool):
        return _("yes") if value else _("no")
    if value in ("", None, []):
        return _("none")
    if isinstance(value, list):
        return ", ".join(_value(event, name, each) for each in value)
    if isinstance(value, dict):  # such as Django's own summary, {"changed": {"fields": ["Email"]}}
        return ", ".join(_value(event, "", each) for each in value.values())
    field = _field(event, name)
    if name in _SUMMARIES and _field(event, value):
        return _label(event, value)
    if isinstance(field, models.DateTimeField) or name.endswith("At"):
        with suppress(ValueError, TypeError):
            return date_format(localtime(datetime.fromisoformat(value)), "DATETIME_FORMAT")
    words = vocabulary.table("VALUES").get(name) or dict(field.flatchoices if field else ())
    return str(words.get(value, value))
