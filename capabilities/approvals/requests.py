"""The caller's side of an approval: asking, and reading the answer."""

from dataclasses import asdict
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction

from capabilities.access.scopes import profile_of
from capabilities.approvals.states import end_overdue
from capabilities.kernel import clock, documents
from capabilities.kernel.definitions import Definition
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import NotStarted, Refusal
from capabilities.limits.idempotency import fingerprint_of, owner_of
from capabilities.models import Approval
from samovar.core.audit import audit
from samovar.core.identity import Caller
from samovar.core.models import Event
from samovar.core.notifications.events import notify

MAX_PENDING = 100


@transaction.atomic
def ask(caller: Caller, definition: Definition, arguments: Json) -> Approval:
    """A request that is repeated while it waits is the same request."""
    now = clock.now()
    owner, fingerprint = owner_of(caller), fingerprint_of(definition.digest, arguments)
    pending = Approval.objects.filter(tenant_id=caller.tenant_id, owner=owner, state=Approval.State.PENDING)
    end_overdue(pending)
    if pending.exclude(fingerprint=fingerprint).count() >= MAX_PENDING:
        raise NotStarted(f"This caller already has {MAX_PENDING} calls that wait for approval.", retry_after=60)
    binding = asdict(caller.binding) if caller.binding else {}
    # What a profile gives is read again after the decision, so it is not recorded.
    profile = profile_of(caller)
    own_scopes = caller.scopes - profile.scopes() if profile else caller.scopes
    approval, created = pending.get_or_create(
        tenant_id=caller.tenant_id,
        owner=owner,
        fingerprint=fingerprint,
        defaults={
            "capability": definition.code,
            "definition_digest": definition.digest,
            "arguments": documents.dumps(arguments),
            "client": caller.client,
            "token_id": caller.token_id,
            "user_id": caller.user_id,
            "username": caller.username,
            "scopes": sorted(own_scopes),
            "created_at": now,
            "expires_at": now + timedelta(hours=settings.APPROVAL_HOURS),
            **binding,
        },
    )
    if created:
        audit("approval.requested", approval, by=caller, capability=definition.code)
        asker = f"{caller.client} ({caller.username})" if caller.token_id and caller.username else caller.client
        notify(Event.APPROVAL, caller.tenant_id, approval.uuid, f"{definition.code} · {asker}", page=approval)
    elif binding:
        pending.filter(pk=approval.pk).update(**binding)  # The conversation's newest task is the one that waits.
    return approval


def own_approval(caller: Caller, approval_id: UUID) -> Approval:
    mine = Approval.objects.filter(tenant_id=caller.tenant_id, owner=owner_of(caller), uuid=approval_id)
    end_overdue(mine)
    if approval := mine.first():
        return approval
    raise Refusal("This caller has no approval with that id.")
