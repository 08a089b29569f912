"""Registered OAuth clients. A client belongs to no tenant, so its page is the operator's."""

import oauth2_provider.admin  # noqa: F401
from django.apps import apps
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from oauth2_provider.models import Application

from capabilities.oauth.registration import remove_client
from samovar.core.admin.base import OperatorAdmin, never
from samovar.core.identity import caller_for_session

# The toolkit's own pages would let any grant type, audience or scope be set by hand.
admin.site.unregister(
    [model for model in apps.get_app_config("oauth2_provider").get_models() if admin.site.is_registered(model)]
)
Application._meta.verbose_name, Application._meta.verbose_name_plural = _("OAuth client"), _("OAuth clients")


@admin.register(Application)
class ClientAdmin(OperatorAdmin):
    introduction = _("MCP clients that have registered for sign-in. None has any right until a user consents.")
    list_display = ["name", "redirect_uris", "registration_source", "created"]
    fields = [*list_display, "client_id", "client_type"]
    search_fields = ["name", "client_id"]
    has_change_permission = has_add_permission = never

    def delete_model(self, request: HttpRequest, obj: Application) -> None:
        remove_client(obj, by=caller_for_session(request))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet) -> None:
        for client in queryset:
            self.delete_model(request, client)
