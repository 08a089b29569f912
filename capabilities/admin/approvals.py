import msgspec
from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from capabilities import catalogue, verdicts
from capabilities.admin.base import HubAdmin, own_or_managed
from capabilities.kernel.documents import Json, dumps, for_review
from capabilities.models import Approval
from samovar.core import scopes
from samovar.core.admin import cells
from samovar.core.admin.base import never
from samovar.core.admin.pages import ConsoleForm, reporting_refusal
from samovar.core.crosslinks import links_for
from samovar.core.identity import Caller
from samovar.core.models import Role
from samovar.core.trail import link_to
from samovar.core.vocabulary import code_text

_COLOURS = {
    **dict.fromkeys(Approval.State.values),  # the theme shows the code of a state that is missing here
    "pending": "warning",
    "succeeded": "success",
    "failed": "danger",
    "interrupted": "danger",
    "running": "info",
}


class VerdictForm(ConsoleForm):
    reason = forms.CharField(label=_("Reason"), max_length=2000, required=False, help_text=_("Shown to whoever asked."))


def _link_to_asker(approval: Approval) -> str:
    return link_to("user", approval.user_id) or link_to("token", None if approval.task_id else approval.token_id)


def _named(arguments: Json) -> list[tuple[str, str]]:
    """A text keeps its quotes and escapes, so that it can pass neither for a number nor for another argument."""
    return [(for_review(dumps(name))[1:-1], for_review(dumps(value))) for name, value in sorted(arguments.items())]


@admin.register(Approval)
class ApprovalAdmin(HubAdmin):
    introduction = _("A call of a HIGH-risk tool waits here until an admin decides.")
    view_role = Role.MEMBER
    list_display = ["capability", "shown_state", "asker", "created_at", "expires_at", "decider"]
    list_filter = ["state"]
    search_fields = ["capability", "client", "uuid", "username", "decided_by", "decided_by_username"]
    has_add_permission = has_delete_permission = never

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return own_or_managed(super().get_queryset(request), request).defer("arguments", "result")

    @display(description=_("state"), label=_COLOURS, ordering="state")
    def shown_state(self, approval: Approval) -> tuple[str, str]:
        return approval.state, approval.get_state_display()

    @display(description=_("asked by"), ordering="username")
    def asker(self, approval: Approval) -> str:
        return approval.asker

    @display(description=_("decided by"), ordering="decided_by_username")
    def decider(self, approval: Approval) -> str:
        return approval.decider or "-"

    def detail(self, request: HttpRequest, obj: Approval, by: Caller) -> HttpResponse:
        form = VerdictForm(request)
        if form.is_valid() and request.POST.keys() & {"approve", "reject"}:
            with reporting_refusal(request):
                verb = verdicts.reject if "reject" in request.POST else verdicts.approve
                verb(obj, by=by, reason=form.cleaned_data["reason"])
            return self.to_detail(obj)
        return self.page(
            request,
            "capabilities/approval.html",
            obj,
            form=form if obj.state == Approval.State.PENDING and by.has(scopes.ADMIN) else None,
            colour=_COLOURS.get(obj.state),
            asker=cells.linked(obj.asker, _link_to_asker(obj) if by.has(scopes.ADMIN) else ""),
            named_arguments=_named(msgspec.json.decode(obj.arguments)),
            outcome=(outcome := obj.outcome),
            ending=outcome and cells.with_code(code_text(code := outcome.error_code or "SUCCESS"), code),
            tool=catalogue.find(obj.tenant_id, obj.capability),
            arguments=for_review(obj.arguments),
            result=obj.result and for_review(obj.result),
            links=links_for("task", str(obj.task_id), by) if obj.task_id else [],
        )
