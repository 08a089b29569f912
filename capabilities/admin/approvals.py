from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from capabilities import catalogue, verdicts
from capabilities.admin.base import HubAdmin, own_or_managed
from capabilities.kernel.documents import for_review
from capabilities.models import Approval
from samovar.core import scopes
from samovar.core.admin.base import never
from samovar.core.admin.pages import ConsoleForm, reporting_refusal
from samovar.core.crosslinks import links_for
from samovar.core.identity import Caller
from samovar.core.models import Role, User

_COLOURS = {
    "pending": "warning",
    "succeeded": "success",
    "failed": "danger",
    "interrupted": "danger",
    "running": "info",
}


class VerdictForm(ConsoleForm):
    reason = forms.CharField(label=_("Reason"), max_length=2000, required=False, help_text=_("Shown to whoever asked."))


@admin.register(Approval)
class ApprovalAdmin(HubAdmin):
    introduction = _("A call of a HIGH-risk tool waits here until an admin decides.")
    view_role = Role.MEMBER
    list_display = ["capability", "shown_state", "client", "created_at", "expires_at", "decided_by"]
    list_filter = ["state"]
    search_fields = ["capability", "client", "uuid"]
    has_add_permission = has_delete_permission = never

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return own_or_managed(super().get_queryset(request), request).defer("arguments", "result")

    @display(description=_("state"), label=_COLOURS, ordering="state")
    def shown_state(self, approval: Approval) -> tuple[str, str]:
        return approval.state, approval.get_state_display()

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
            asker=User.objects.filter(pk=obj.user_id or 0).first() if obj.token_id else None,
            tool=catalogue.find(obj.tenant_id, obj.capability),
            arguments=for_review(obj.arguments),
            result=obj.result and for_review(obj.result),
            links=links_for("task", str(obj.task_id), by) if obj.task_id else [],
        )
