"""A row of the audit trail as a person reads it, for the console and for REST."""

from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.db import models
from django.urls import reverse
from django.utils.formats import date_format
from django.utils.text import capfirst
from django.utils.timezone import localtime
from django.utils.translation import gettext as _

from samovar.core import vocabulary
from samovar.core.models import AuditEvent

#: Keys of a row's detail that hold a value of one of the target's fields.
_FIELD_FOR = {"was": "state"}


@cache
def model_named(kind: str) -> type[models.Model] | None:
    found = [model for model in apps.get_models() if model._meta.model_name == kind]
    return max(found, key=admin.site.is_registered, default=None)


def link_to(kind: str, pk: object) -> str:
    """An admin's way to a row's page. It leads through the trail, which says so if the row is gone by then."""
    model = model_named(kind)
    if pk is None or model is None or not admin.site.is_registered(model):
        return ""
    return reverse("admin:core_auditevent_changelist", query={"open": f"{kind}:{pk}"})


def target_link(event: AuditEvent) -> str:
    vocabulary.load()
    if lead := vocabulary.LEADS.get(event.action):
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


def change_texts(event: AuditEvent) -> list[tuple[str, str]]:
    def text(change: dict[str, Any]) -> str:
        if change.get("hidden"):
            return _("changed (the value is not kept)")
        return " → ".join(_value(change[side], _field(event, change["field"])) for side in ("old", "new"))

    return [(_label(event, change["field"]), text(change)) for change in event.changes]


def detail_texts(event: AuditEvent) -> list[tuple[str, str]]:
    told = {change["field"] for change in event.changes}
    return [
        (_label(event, key), _value(value, _field(event, _FIELD_FOR.get(key, key)), event))
        for key, value in event.detail.items()
        if key not in told and value not in ("", None, [])
    ]


def _field(event: AuditEvent, name: str) -> Any:
    model = model_named(event.target.partition(":")[0])
    return next((each for each in model._meta.fields if each.name == name), None) if model else None


def _label(event: AuditEvent, name: str) -> str:
    vocabulary.load()
    field = _field(event, name)
    return str(capfirst(vocabulary.FIELDS.get(name) or (field.verbose_name if field else name)))


def _value(value: Any, field: Any, event: AuditEvent | None = None) -> str:
    """With ``event``, a text in a list may be the name of one of its target's fields."""
    if isinstance(value, bool):
        return _("yes") if value else _("no")
    if value in ("", None, []):
        return _("none")
    if isinstance(value, list):
        named = (_label(event, each) if event and _field(event, each) else _value(each, field) for each in value)
        return ", ".join(named)
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_value(each, None)}" for key, each in value.items())
    if isinstance(field, models.DateTimeField):
        with suppress(ValueError, TypeError):
            return date_format(localtime(datetime.fromisoformat(value)), "DATETIME_FORMAT")
    return str(dict(field.flatchoices).get(value, value) if field else value)
