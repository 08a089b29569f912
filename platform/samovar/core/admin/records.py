from django.contrib import admin

from samovar.core.admin.base import ReadOnlyTenantAdmin
from samovar.core.models import AuditEvent, Project


@admin.register(AuditEvent)
class AuditEventAdmin(ReadOnlyTenantAdmin):
    list_display = ["created_at", "action", "actor", "target", "error_code", "reason"]
    search_fields = ["=target", "=action", "=actor"]


@admin.register(Project)
class ProjectAdmin(ReadOnlyTenantAdmin):
    list_display = ["name", "remote", "tenant"]
    list_select_related = ["tenant"]
