"""The one audit trail. Write to it in the transaction that makes the change."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db import models
from django.db.models import Q, QuerySet
from django.utils import translation

from samovar.core.encryption import EncryptedTextField
from samovar.core.identity import Caller
from samovar.core.masking import mask
from samovar.core.models import AuditEvent, User
from samovar.core.storage.search import among_the_newest_q
from samovar.core.text import storable
from samovar.core.vocabulary import actions_called

#: These concern the machine. They lie in the tenant that the operator had chosen, and only operators see them.
_OF_THE_MACHINE = ("user.", "tenant.", "model.", "signin.", "backup.", "client.", "memory.index_moved")


def readable(events: QuerySet[AuditEvent], *, by_operator: bool) -> QuerySet[AuditEvent]:
    of_the_machine = Q(*(("action__startswith", start) for start in _OF_THE_MACHINE), _connector=Q.OR)
    return events if by_operator else events.exclude(of_the_machine)


def label_of(target: models.Model) -> str:
    return f"{target._meta.model_name}:{target.pk}"


def ways_to_find(term: str, tenant_id: int) -> list[Q]:
    """A whole name is found in the whole trail, each way by its own index, and a part of one in the newest rows."""
    if label := re.fullmatch("([a-z]+):([0-9]{1,18})", term):
        acted = [Q(**{f"{label[1]}_id": label[2]})] if label[1] in ("user", "token") else []
        return [Q(target=term), *acted]
    exact, similar = actions_called(term)
    columns = ["action", "actor", "username", "target_name"]
    in_part = Q(*((f"{column}__icontains", term) for column in [*columns, "error_code"]), _connector=Q.OR)
    return [
        *(Q(**{column: term}) for column in columns),
        *(Q(actor=f"{kind}:{term}") for kind in ("token", "user", "gitea")),
        *(Q(action=action) for action in exact),
        Q(user_id=models.Subquery(User.objects.filter(username=term).values("pk"))),
        (in_part | Q(action__in=similar) | Q(detail__user=term)) & among_the_newest_q(AuditEvent, tenant_id),
    ]


@dataclass(frozen=True)
class Hidden:
    """A value of which the trail says only whether it changed."""

    value: Any = field(repr=False)


def snapshot(row: models.Model, *names: str) -> dict[str, Any]:
    """The values to give ``audit`` as ``before``. Secrets, commands and free text are hidden."""
    kinds = {each.name: each for each in row._meta.fields}
    values = {}
    for name in names:
        value = getattr(row, name)
        is_text = isinstance(kinds.get(name), models.TextField | EncryptedTextField) or isinstance(value, dict)
        values[name] = Hidden(value) if is_text or name.endswith(("command", "password")) else _plain(value)
    return values


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    return value.isoformat() if isinstance(value, datetime) else storable(str(value))


def _masked(value: Any) -> Any:
    if isinstance(value, list):
        return [_masked(each) for each in value]
    return mask(value) if isinstance(value, str) else value


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"field": name, "hidden": True}
        if isinstance(old, Hidden) or isinstance(after[name], Hidden)
        else {"field": name, "old": _masked(old), "new": _masked(after[name])}
        for name, old in before.items()
        if old != after[name]
    ]


def _name_of(target: models.Model) -> str:
    """A model whose ``str`` is private, or says too little, has an ``audit_name``."""
    with translation.override(None):
        name = getattr(target, "audit_name", None)
        return mask(storable(str(target) if name is None else name))


def audit(
    action: str,
    target: models.Model,
    *,
    by: Caller | str = "system",
    reason: str = "",
    error_code: str = "",
    called: str = "",
    before: Mapping[str, Any] | None = None,
    after: Mapping[str, Any] | None = None,
    **detail: Any,
) -> AuditEvent:
    """Record ``action`` in the tenant of ``target``, or of the caller where the target has none.

    ``detail`` is for ids and names. It takes no secret, and no text that a user wrote. ``called`` replaces the
    target's own name. ``before`` is a ``snapshot``, which is compared with ``after``, or else with the target.
    """
    tenant_id = getattr(target, "tenant_id", None) or (by.tenant_id if isinstance(by, Caller) else None)
    if tenant_id is None:
        raise ValueError(f"{action} belongs to no tenant")
    who = {"user_id": by.user_id, "username": by.username, "token_id": by.token_id} if isinstance(by, Caller) else {}
    return AuditEvent.objects.create(
        **who,
        target_name=(called or _name_of(target))[:255],
        changes=_changes(before, after or snapshot(target, *before)) if before else [],
        tenant_id=tenant_id,
        action=action,
        actor=(by.client if isinstance(by, Caller) else by)[:255],
        target=label_of(target),
        reason=mask(reason),
        error_code=error_code,
        detail=detail,
    )
