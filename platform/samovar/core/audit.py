"""The one audit trail. Write to it in the transaction that makes the change."""

from typing import Any

from django.db import models
from django.db.models import Q, QuerySet

from samovar.core.identity import Caller
from samovar.core.masking import mask
from samovar.core.models import AuditEvent

#: These concern the machine. They lie in the tenant that the operator had chosen, and only operators see them.
_OF_THE_MACHINE = ("user.", "tenant.", "model.", "signin.", "backup.", "client.", "memory.index_moved")


def readable(events: QuerySet[AuditEvent], *, by_operator: bool) -> QuerySet[AuditEvent]:
    of_the_machine = Q(*(("action__startswith", start) for start in _OF_THE_MACHINE), _connector=Q.OR)
    return events if by_operator else events.exclude(of_the_machine)


def label_of(target: models.Model) -> str:
    return f"{target._meta.model_name}:{target.pk}"


def audit(
    action: str,
    target: models.Model,
    *,
    by: Caller | str = "system",
    reason: str = "",
    error_code: str = "",
    **detail: Any,
) -> AuditEvent:
    """Record ``action`` in the tenant of ``target``, or of the caller where the target has none.

    ``detail`` is for ids and names. It takes no secret, and no text that a user wrote.
    """
    tenant_id = getattr(target, "tenant_id", None) or (by.tenant_id if isinstance(by, Caller) else None)
    if tenant_id is None:
        raise ValueError(f"{action} belongs to no tenant")
    return AuditEvent.objects.create(
        tenant_id=tenant_id,
        action=action,
        actor=(by.client if isinstance(by, Caller) else by)[:255],
        target=label_of(target),
        reason=mask(reason),
        error_code=error_code,
        detail=detail,
    )
