"""The tenant-scoped base of every admin page."""

from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db import models
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.admin import ModelAdmin
from unfold.paginator import InfinitePaginator
from unfold.views import ChangeList

from samovar.core.audit import audit
from samovar.core.console.tenancy import choose_tenant
from samovar.core.identity import Caller, caller_for_session, caller_for_user
from samovar.core.models import Role, Tenant, User
from samovar.core.storage.search import found_in_any, searchable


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


def is_list(request: HttpRequest) -> bool:
    return bool(request.resolver_match and request.resolver_match.view_name.endswith("_changelist"))


def never(model_admin: Any, request: HttpRequest, obj: Any = None) -> bool:
    """In place of a ``has_*_permission`` method, for what nobody may do on a page."""
    return False


class ConsoleList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        """The theme offers "Show all" whenever the two counts differ."""
        super().get_results(request)
        if not (self.query or self.has_active_filters):
            self.full_result_count = self.result_count


class ConsoleAdmin(ModelAdmin):
    """A list can be narrowed only in the ways that it offers."""

    #: Said above the list, and in its place while it has no rows.
    introduction: Any = ""
    list_before_template = "console/introduction.html"
    change_form_before_template = "console/model_guard.html"
    list_per_page = 25
    show_facets = admin.ShowFacets.NEVER
    view_on_site: Any = False
    show_full_result_count = False

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return ConsoleList

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest) -> bool:
        # Django allows any lookup on a model's own columns, which could spell out a digest a letter at a time.
        offered = {getattr(each, "parameter_name", None) or f"{each}__exact" for each in self.get_list_filter(request)}
        return lookup in offered and "\0" not in value

    def get_search_results(self, request: HttpRequest, queryset: QuerySet, search_term: str) -> tuple[QuerySet, bool]:
        return super().get_search_results(request, queryset, searchable(search_term))

    def response_delete(self, request: HttpRequest, obj_display: str, obj_id: int) -> HttpResponse:
        """Back to the list, also where rows cannot be changed and Django would go to the home page."""
        super().response_delete(request, obj_display, obj_id)
        return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")


class OperatorAdmin(ConsoleAdmin):
    """For rows that belong to the machine, and to no tenant."""

    def has_view_permission(self, request: HttpRequest, obj: models.Model | None = None) -> bool:
        return tenants_of(request) is None

    has_add_permission = has_change_permission = has_delete_permission = has_module_permission = has_view_permission


class TenantAdmin(ConsoleAdmin):
    """Opens the rows of the tenants in which the user has ``view_role``, and lets those tenants' admins change them.

    The operator opens every tenant's. A list shows the page's tenant alone, and a row opens in its own tenant.
    """

    view_role = Role.ADMIN

    def get_list_display(self, request: HttpRequest) -> list[str]:
        return [column for column in super().get_list_display(request) if column != "tenant"]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """A role in another tenant does not open this one's list, which would seem to be empty."""
        tenants = tenants_of(request, self.view_role)
        if tenants is not None and caller_for_session(request).tenant_id not in tenants:
            raise PermissionDenied
        return super().changelist_view(request, extra_context)

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        rows = super().get_queryset(request)
        if not is_list(request):
            return restrict(rows, "tenant", request, self.view_role)
        # Given two conditions on the tenant, SQLite expects so few rows that it passes over the index of a search.
        chosen, tenants = caller_for_session(request).tenant_id, tenants_of(request, self.view_role)
        return rows.filter(tenant=chosen) if tenants is None or chosen in tenants else rows.none()

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        found = super().get_object(request, object_id, from_field)
        if found is not None:
            choose_tenant(request, found.tenant_id)
        return found

    def caller(self, request: HttpRequest, obj: Any) -> Caller:
        """The user, as a caller in the tenant of ``obj``."""
        user: Any = request.user
        return caller_for_user(user, obj.tenant)

    def manages(self, request: HttpRequest, obj: Any = None) -> bool:
        tenants = tenants_of(request)
        return tenants is None or (bool(tenants) if obj is None else obj.tenant_id in tenants)

    def has_view_permission(self, request: HttpRequest, obj: models.Model | None = None) -> bool:
        return tenants_of(request, self.view_role) != []

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.manages(request)

    def has_change_permission(self, request: HttpRequest, obj: models.Model | None = None) -> bool:
        return self.manages(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: models.Model | None = None) -> bool:
        return self.manages(request, obj)

    def get_readonly_fields(self, request: HttpRequest, obj: models.Model | None = None) -> list[str]:
        return [*super().get_readonly_fields(request, obj), *(["tenant"] if obj else [])]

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

    has_change_permission = has_delete_permission = never

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


class LogAdmin(ReadOnlyTenantAdmin):
    """For a table that only grows: newest first and never counted, so a page is one range of one index."""

    ordering = ["-pk"]
    sortable_by: list[str] = []
    paginator = InfinitePaginator
    list_disable_select_all = True

    def found(self, request: HttpRequest, rows: QuerySet, ways: list[models.Q]) -> tuple[QuerySet, bool]:
        """For ``get_search_results``: as many rows as this page and the next need."""
        page = request.GET.get("p", "")
        number = int(page) if page.isdecimal() and len(page) < 10 else 1
        return found_in_any(rows, ways, (number + 1) * self.list_per_page), False
