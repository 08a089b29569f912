"""The controls, as buttons on a row's page and as actions on a list. Each form brings its own idempotency key."""

import uuid
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from gitea_agent import controls
from gitea_agent.models import Repository
from samovar.core.admin.base import ReadOnlyTenantAdmin
from samovar.core.admin.pages import ConsoleForm, page
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller

MOST_AT_ONCE = 200
#: Of more rows than this, those that were changed are only counted.
MOST_TOLD = 5


class Wording(NamedTuple):
    label: Any
    reason: Any
    stops: bool = False


WORDING = {
    "pause": Wording(_("Pause"), _("Paused for a while.")),
    "resume": Wording(_("Resume"), _("Ready to go on.")),
    "disable": Wording(_("Disable"), _("The bot is not wanted here."), stops=True),
    "cancel": Wording(_("Cancel"), _("No longer needed."), stops=True),
    "abort": Wording(_("Abort"), _("It should not go on."), stops=True),
    "retry": Wording(_("Retry"), _("Worth another try.")),
    "unblock": Wording(_("Unblock"), _("The changes can be set aside.")),
    "release": Wording(_("Release"), _("The change to CI has been read.")),
    "reject": Wording(_("Reject"), _("The change to CI is not wanted."), stops=True),
    "admit": Wording(_("Admit"), _("The sender is trusted.")),
    "dismiss": Wording(_("Dismiss"), _("The sender is not known."), stops=True),
}


class ReasonForm(ConsoleForm):
    reason = forms.CharField(label=_("Reason"), max_length=controls.LONGEST_REASON)
    key = forms.CharField(widget=forms.HiddenInput, max_length=64, initial=uuid.uuid4)


class ControlledAdmin(ReadOnlyTenantAdmin):
    template = ""

    class Media:
        css = {"all": ["gitea_agent/bot.css"]}

    def describe(self, request: HttpRequest, target: Any, by: Caller) -> dict[str, Any] | HttpResponse:
        """The context of a row's page, or the answer to a form of that page's own."""
        raise NotImplementedError

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if (target := self.get_object(request, object_id)) is None:
            raise Http404
        by, action = self.caller(request, target), request.POST.get("control")
        # Resume means one thing on a paused repository and another on a disabled one.
        shown = {"status": target.status} if isinstance(target, Repository) else {}
        form = ReasonForm(request, bind=action is not None, initial=shown)
        if action is not None and form.is_valid():
            with form.showing_refusal():
                outcome = controls.control(action, target, by=by, **form.cleaned_data)
                (messages.success if outcome.changed else messages.warning)(request, str(outcome))
                started = outcome.task
                return redirect("admin:gitea_agent_task_change", started.pk) if started else redirect(request.path)
        context = self.describe(request, target, by)
        if isinstance(context, HttpResponse):
            return context
        offered = controls.applicable(target)
        buttons = [_button(each, form if each == action else None) for each in offered]
        about = {"opts": self.opts, "original": target, "buttons": buttons, "offered": offered, "reason_form": form}
        return page(request, self.template, target, **about, refusal=form.non_field_errors(), **context)

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        """A list shows no diff, so a change is released only from its own page."""
        actions = [action for action in controls.VERBS[self.model] if action != "release"]
        return {action: (_on_chosen, action, WORDING[action].label) for action in actions}


def _button(action: str, refused: ReasonForm | None) -> dict[str, Any]:
    return {
        "action": action,
        "wording": WORDING[action],
        "description": controls.DESCRIPTIONS[action],
        "key": uuid.uuid4(),
        "reason": refused["reason"].value() or "" if refused else WORDING[action].reason,
        "errors": refused.errors.get("reason") if refused else None,
    }


def _on_chosen(admin: ControlledAdmin, request: HttpRequest, rows: QuerySet) -> HttpResponse | None:
    action, targets = request.POST["action"], list(rows[: MOST_AT_ONCE + 1])
    if len(targets) > MOST_AT_ONCE:
        messages.error(request, _("Choose at most %(most)s at once.") % {"most": MOST_AT_ONCE})
        return None
    wording = WORDING[action]
    form = ReasonForm(request, bind="key" in request.POST, initial={"reason": wording.reason})
    if not form.is_valid():
        about = {"form": form, "action": action, "targets": targets, "note": controls.DESCRIPTIONS[action]}
        return page(request, "gitea_agent/confirm.html", wording.label, submit=wording.label, **about)
    reason, key, done = form.cleaned_data["reason"], form.cleaned_data["key"], 0
    for target in targets:
        try:
            by = admin.caller(request, target)
            outcome = controls.control(action, target, by=by, reason=reason, key=f"{key}:{target.pk}")
        except SamovarError as error:
            messages.error(request, f"{capfirst(str(target))}: {error}")
        else:
            done += outcome.changed
            if not outcome.changed:
                messages.warning(request, str(outcome))
            elif len(targets) <= MOST_TOLD:
                messages.info(request, str(outcome))
    if done:
        messages.success(request, _("%(action)s: %(count)s done.") % {"action": wording.label, "count": done})
    return None
