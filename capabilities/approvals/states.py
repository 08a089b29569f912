"""Every change of an approval's state names the state that it expects, so of two rivals one finds that it lost."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from capabilities.kernel import clock
from capabilities.models import Approval
from samovar.core.audit import audit
from samovar.core.identity import Caller

State = Approval.State


@transaction.atomic
def move(approval: Approval, old: State, new: State, *, by: Caller | str = "system", **changes: Any) -> bool:
    if new not in Approval.OPEN:
        changes["settled_at"] = clock.now()
    if not Approval.objects.filter(pk=approval.pk, state=old).update(state=new, **changes):
        return False
    for name, value in {"state": new, **changes}.items():
        setattr(approval, name, value)
    audit(f"approval.{new}", approval, by=by, reason=changes.get("reason", ""), capability=approval.capability)
    return True


def end_overdue(approvals: QuerySet[Approval]) -> None:
    now = clock.now()
    for approval in list(approvals.filter(state__in=[State.PENDING, State.APPROVED], expires_at__lte=now)):
        move(approval, State(approval.state), State.EXPIRED)
    for approval in list(approvals.filter(state=State.RUNNING, deadline__lte=now)):
        move(approval, State.RUNNING, State.INTERRUPTED)
