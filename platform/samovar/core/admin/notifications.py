from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import get_language
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from samovar.core import scopes
from samovar.core.admin.base import TenantAdmin
from samovar.core.admin.pages import ConsoleForm, SecretField, page, reporting_change, reporting_refusal
from samovar.core.identity import Caller, caller_for_session
from samovar.core.models import Channel, Event
from samovar.core.notifications import channels


class ChannelForm(ConsoleForm):
    faults = {"name_taken": "name", **dict.fromkeys(["host_not_allowed", "no_mail_server", "address_taken"], "address")}

    name = forms.CharField(label=_("Name"), max_length=64)
    address = SecretField(
        label=_("Webhook or mail address"),
        help_text=_("Paste the address that Feishu, DingTalk, WeCom or Slack shows for a group's bot."),
    )
    signing_secret = SecretField(
        label=_("Signing secret"), help_text=_("Only for a bot in Feishu or DingTalk that checks signatures.")
    )
    events = forms.MultipleChoiceField(
        label=_("Events"), choices=Event.choices, required=False, widget=forms.CheckboxSelectMultiple
    )
    language = forms.ChoiceField(label=_("Language of the messages"), choices=settings.LANGUAGES)

    def __init__(self, request: HttpRequest, channel: Channel | None) -> None:
        shown = channel or Channel(language=get_language() or settings.LANGUAGE_CODE)
        super().__init__(request, initial={name: getattr(shown, name) for name in ("name", "events", "language")})

    def clean_address(self) -> str | None:
        return self.cleaned_data["address"] or None

    def clean_signing_secret(self) -> str | None:
        return self.cleaned_data["signing_secret"] or None


@admin.register(Channel)
class ChannelAdmin(TenantAdmin):
    introduction = _("A channel is a chat group or a mailbox that hears when something needs a person.")
    list_display = ["name", "service", "host", "sent_at", "error"]
    ordering = ["name"]
    actions = None

    @display(description=_("last error"))
    def error(self, channel: Channel) -> str:
        return channel.last_error if channel.failures else ""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.manages(request) and caller_for_session(request).has(scopes.ADMIN)

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        return self._edit(request, None, caller_for_session(request))

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        if (channel := self.get_object(request, object_id)) is None:
            raise Http404
        return self._edit(request, channel, self.caller(request, channel))

    def _edit(self, request: HttpRequest, channel: Channel | None, by: Caller) -> HttpResponse:
        form = ChannelForm(request, channel)
        if form.is_valid():
            with form.showing_refusal():
                with reporting_change(request, _("The channel is saved.")):
                    saved = channels.save_channel(channel, by=by, **form.cleaned_data)
                if "test" in request.POST:
                    with reporting_refusal(request):
                        channels.send_test(saved, by=by)
                        messages.success(request, _("The test message was sent."))
                return redirect("admin:core_channel_change", saved.pk)
        kept = _("An address or a secret that you leave empty stays as it is. A new address needs its secrets anew.")
        title = channel.name if channel else _("Add %s") % self.opts.verbose_name
        about = {"opts": self.opts, "original": channel, "deletable": bool(channel), "note": kept if channel else ""}
        return page(request, "console/channel.html", title, form=form, **about)

    def delete_model(self, request: HttpRequest, obj: Channel) -> None:
        channels.remove_channel(obj, by=self.caller(request, obj))

    def log_deletions(self, request: HttpRequest, queryset: QuerySet) -> None:
        """``remove_channel`` writes the audit event, as it does for REST and the command."""
