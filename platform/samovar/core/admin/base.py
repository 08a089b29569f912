"""The tenant-scoped base of every admin page."""

from typing import Any

from django.contrib import admin
from django.db import models
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin

from samovar.core.audit import audit
from samovar.core.identity import Caller, caller_for_session, caller_for_user
from samovar.core.models import Role, Tenant, User


def tenants_of(request: HttpRequest, role: Role = Role.ADMIN) -> list[int] | None:
    """The ids of the tenants in which the user has at least ``role``; None, for all, if they are an operator."""
    user: Any = request.user
    if user.is_superuser:
        return None
    if not hasattr(user, "roles"):
        user.roles = dict(user.memberships.values_list("tenant_id", "role")) if user.is_active else {}
    return [tenant for tenant, held in user.roles.items() if held in (role, Role.ADMIN)]


def restrict(rows: QuerySet, tenant_field: str, request: HttpRequest, role: Role = Role.ADMIN) -> QuerySet:
    tenants = tenants_of(request, role)
    return rows if tenants is None else rows.filter(**{f"{tenant_field}__in": tenants})


class TenantAdmin(ModelAdmin):
    """Shows the rows of the tenants in which the user has ``view_role``, and lets those tenants' admins change them.

    The operator sees every tenant, and alone may change ``operator_fields``.
    """

    tenant_field = "tenant"
    view_role = Role.ADMIN
    operator_fields: tuple[str, ...] = ()
    show_full_result_count = False

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return restrict(super().get_queryset(request), self.tenant_field, request, self.view_role)

    def tenant_of(self, obj: models.Model) -> Tenant:
        found: Any = obj
        for name in self.tenant_field.split("__"):
            found = getattr(found, name)
        return found

    def caller(self, request: HttpRequest, obj: models.Model) -> Caller:
        """The user, as a caller in the tenant of ``obj``."""
        user: Any = request.user
        return caller_for_user(user, self.tenant_of(obj))

    def manages(self, request: HttpRequest, obj: models.Model | None = None) -> bool:
        tenants = tenants_of(request)
        return tenants is None or (bool(tenants) if obj is None else self.tenant_of(obj).pk in tenants)

    def has_view_permission(self, request: HttpRequest, obj: models.Model | None = None) -> bool:
        return tenants_of(request, self.view_role) != []

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_manage_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """For actions, as ``permissions=["manage"]``."""
        return self.manages(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.manages(request)

    def has_change_permission(self, request: HttpRequest, obj: models.Model | None = None) -> bool:
        return self.manages(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: models.Model | None = None) -> bool:
        return self.manages(request, obj)

    def get_readonly_fields(self, request: HttpRequest, obj: models.Model | None = None) -> list[str]:
        fixed = list(super().get_readonly_fields(request, obj))
        if obj is not None and self.tenant_field == "tenant":
            fixed.append("tenant")
        return fixed if tenants_of(request) is None else [*fixed, *self.operator_fields]

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"tenant": caller_for_session(request).tenant_id, **super().get_changeform_initial_data(request)}

    def get_field_queryset(self, db: str | None, db_field: Any, request: HttpRequest) -> QuerySet:
        """Choices in a form come from the user's own tenants too."""
        related = db_field.remote_field.model
        rows = related._default_manager.using(db).all()
        if related is Tenant:
            return restrict(rows, "pk", request)
        if related is User:
            return restrict(rows, "memberships__tenant", request).distinct()
        page = admin.site._registry.get(related)
        if isinstance(page, TenantAdmin):
            return restrict(rows, page.tenant_field, request)
        return restrict(rows, "tenant", request) if hasattr(related, "tenant") else rows

    def log_addition(self, request: HttpRequest, obj: models.Model, message: Any) -> Any:
        audit(f"{self.opts.model_name}.added", obj, by=self.caller(request, obj))
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: models.Model, message: Any) -> Any:
        audit(f"{self.opts.model_name}.changed", obj, by=self.caller(request, obj), changes=message)
        return super().log_change(request, obj, message)

    def log_deletions(self, request: HttpRequest, queryset: QuerySet) -> Any:
        for obj in queryset:
            audit(f"{self.opts.model_name}.deleted", obj, by=self.caller(request, obj))
        return super().log_deletions(request, queryset)


class ReadOnlyTenantAdmin(TenantAdmin):
    """For state and history, which only the product's own verbs may change."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: models.Model | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: models.Model | None = None) -> bool:
        return False
