"""OAuth clients belong to no tenant, so their page is the operator's."""

from typing import Any

import oauth2_provider.admin  # noqa: F401
from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest
from oauth2_provider.models import Application
from unfold.admin import ModelAdmin

# The toolkit's own pages would let any grant type, audience or scope be set by hand.
admin.site.unregister(
    [model for model in apps.get_app_config("oauth2_provider").get_models() if admin.site.is_registered(model)]
)


@admin.register(Application)
class ClientAdmin(ModelAdmin):
    list_display = ["name", "client_id", "redirect_uris", "registration_source", "created"]
    fields = [*list_display, "client_type"]
    search_fields = ["name", "client_id"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return getattr(request.user, "is_superuser", False)

    has_delete_permission = has_module_permission = has_view_permission

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_add_permission = has_change_permission
