from argparse import ArgumentParser
from typing import Any

from capabilities import verdicts
from capabilities.approvals.states import end_overdue
from capabilities.kernel.documents import for_review
from capabilities.models import Approval
from samovar.core.management.base import TenantCommandGroup, add_json_option, operator_in
from samovar.core.text import printable
from samovar.core.vocabulary import who_text


class Command(TenantCommandGroup):
    help = "See and decide the HIGH-risk calls that wait for a person."

    def add_arguments(self, parser: ArgumentParser) -> None:
        waiting = self.subcommand(parser, "list", self.waiting)
        add_json_option(waiting)
        show = self.subcommand(parser, "show", self.show)
        approve = self.subcommand(parser, "approve", self.approve)
        reject = self.subcommand(parser, "reject", self.reject)
        for each in (show, approve, reject):
            each.add_argument("approval_id", metavar="ID")
        for each in (approve, reject):
            each.add_argument("--reason", default="", help="shown to whoever asked")

    def waiting(self, tenant: str, as_json: bool, **options: Any) -> None:
        """List the calls that wait."""
        pending = Approval.objects.filter(tenant_id=operator_in(tenant).tenant_id, state=Approval.State.PENDING)
        end_overdue(pending)
        rows = pending.order_by("pk").values_list("uuid", "capability", "client", "username", "expires_at")
        if as_json:
            keys = ("id", "capability", "client", "username", "expiresAt")
            self.print_json([dict(zip(keys, row, strict=True)) for row in rows])
        else:
            shown = [(pk, tool, who_text(client, user), f"{end:%F %R %Z}") for pk, tool, client, user, end in rows]
            self.print_table(["ID", "TOOL", "ASKED BY", "EXPIRES"], shown)

    def show(self, approval_id: str, tenant: str, **options: Any) -> None:
        """Print a call's arguments, and its result if it has run."""
        approval = verdicts.find_approval(approval_id, by=operator_in(tenant))
        self.stdout.write(printable(f"{approval}: {approval.state}"))
        for document in filter(None, [approval.arguments, approval.result]):
            self.stdout.write(for_review(document))

    def approve(self, approval_id: str, tenant: str, reason: str, **options: Any) -> None:
        """Say yes, run the call, and print its result."""
        by = operator_in(tenant)
        approval = verdicts.approve(verdicts.find_approval(approval_id, by=by), by=by, reason=reason)
        if approval.outcome:
            self.print_json(approval.outcome.as_json())
            self.say(f"Approved. The call {approval.state}.")
        else:
            self.say("Approved. The call has no result yet: the server will see it through.")

    def reject(self, approval_id: str, tenant: str, reason: str, **options: Any) -> None:
        """Say no."""
        by = operator_in(tenant)
        verdicts.reject(verdicts.find_approval(approval_id, by=by), by=by, reason=reason)
        self.say("Rejected.")
