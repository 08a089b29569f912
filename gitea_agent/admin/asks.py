"""The form that opens an issue and starts a task."""

import uuid

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from gitea_agent.effects.own_issues import LONGEST_TITLE
from gitea_agent.intake import asks
from gitea_agent.models import Repository
from gitea_agent.triggers import LONGEST_TEXT
from samovar.core import scopes
from samovar.core.admin.pages import ConsoleForm, console_view, page
from samovar.core.identity import Caller


class AskForm(ConsoleForm):
    repository = forms.ChoiceField(label=_("Repository"))
    title = forms.CharField(
        label=_("Title"), max_length=LONGEST_TITLE, required=False, help_text=_("By default, the request's first line.")
    )
    text = forms.CharField(label=_("Request"), max_length=LONGEST_TEXT, widget=forms.Textarea)
    key = forms.CharField(widget=forms.HiddenInput, max_length=64, initial=uuid.uuid4)


@console_view(scopes.ADMIN)
def ask(request: HttpRequest, caller: Caller) -> HttpResponse:
    served = Repository.objects.filter(tenant=caller.tenant_id).exclude(status=Repository.Status.DISABLED)
    form = AskForm(request)
    form.fields["repository"].initial = request.GET.get("repository")
    form.offer("repository", list(served.values_list("pk", "name")))
    if form.is_valid():
        with form.showing_refusal():
            given = dict(form.cleaned_data)
            asked = asks.ask(served.get(pk=given.pop("repository")), by=caller, **given)
            if asked.task_id:
                return redirect("admin:gitea_agent_task_change", asked.task_id)
            messages.warning(request, _("The request is stored. Its task starts once Gitea has opened the issue."))
            return redirect("admin:gitea_agent_task_changelist")
    note = _("The bot opens an issue with this text, which says that you asked, and answers there.")
    return page(request, "console/form.html", _("Ask the bot"), form=form, note=note, submit=_("Ask the bot"))
