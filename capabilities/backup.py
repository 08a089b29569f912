from capabilities.approvals.states import State, move
from capabilities.models import Approval
from samovar.core.backups.parts import Restored, on_restore


@on_restore
def run_no_call_twice(restored: Restored) -> None:
    """A call that was still open when the backup was taken may have been approved, and have run, since."""
    if restored.rewound:
        for approval in list(Approval.objects.filter(state__in=Approval.OPEN)):
            move(approval, State(approval.state), State.INTERRUPTED, reason="a backup was restored")
