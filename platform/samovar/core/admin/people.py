from typing import Any

import allauth.account.admin
import allauth.socialaccount.admin  # noqa: F401
from django import forms
from django.contrib import admin, messages
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.core.exceptions import PermissionDenied
from django.db.models import Count, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm
from unfold.widgets import UnfoldBooleanWidget

from samovar.core import people, scopes
from samovar.core.admin.base import OperatorAdmin, TenantAdmin
from samovar.core.admin.pages import ConsoleForm, SecretField, page
from samovar.core.audit import audit
from samovar.core.identity import caller_for_session, choose_tenant
from samovar.core.models import Membership, Role, Tenant, User

# Roles take the place of Django's groups, and allauth's pages would let an account be linked by hand.
admin.site.unregister(
    [model for model in admin.site._registry if model._meta.app_label in ("auth", "account", "socialaccount")]
)


class OperatorUserForm(UserChangeForm):
    unlink = forms.BooleanField(
        label=_("Unlink Gitea"),
        required=False,
        widget=UnfoldBooleanWidget,
        help_text=_("Frees their Gitea account, so that it can be linked to another user."),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if field := self.fields.get("is_superuser"):
            field.label = _("Operator")
            field.help_text = _("Owns the machine: manages every tenant, and may set paths and commands.")


@admin.register(User)
class UserAdmin(OperatorAdmin, DjangoUserAdmin):
    introduction = _("Everyone who can sign in. A user sees nothing until they are a member of a tenant.")
    form = OperatorUserForm
    add_form = UserCreationForm
    change_password_form = AdminPasswordChangeForm
    add_fieldsets = [(None, {"fields": ["username", "usable_password", "password1", "password2"]})]
    list_display = ["username", "tenants", "is_active", "operator", "last_login"]
    list_filter = ["is_active"]
    search_fields = ["username", "email"]
    actions = None

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).prefetch_related("memberships__tenant")

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        if obj is None:
            return self.add_fieldsets
        unlink = ["unlink"] if obj.socialaccount_set.exists() else []
        return [(None, {"fields": ["username", "password", "email", "is_active", "is_superuser", *unlink]})]

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if form.cleaned_data.get("unlink"):
            people.unlink_gitea(obj, by=caller_for_session(request))

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        """The last operator cannot lock themselves out."""
        return ["is_active", "is_superuser"] if obj == request.user else []

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Sessions and the audit trail name users. One who has left is made inactive."""
        return False

    @display(description=_("tenants"))
    def tenants(self, user: User) -> str:
        return ", ".join(f"{each.tenant} ({each.get_role_display()})" for each in user.memberships.all())

    @display(description=_("Operator"), boolean=True, ordering="is_superuser")
    def operator(self, user: User) -> bool:
        return user.is_superuser

    def log_addition(self, request: HttpRequest, obj: User, message: Any) -> Any:
        audit("user.added", obj, by=caller_for_session(request), user=obj.username)

    def log_change(self, request: HttpRequest, obj: User, message: Any) -> Any:
        audit("user.changed", obj, by=caller_for_session(request), user=obj.username, changes=message)


class TenantForm(ConsoleForm):
    faults = {"invalid_tenant": "slug", "name_taken": "slug"}

    slug = forms.SlugField(label=_("Name"), max_length=50, help_text=_("Letters, digits, - and _."))


@admin.register(Tenant)
class TenantListAdmin(OperatorAdmin):
    introduction = _("Tenants share the machine and the model, and see nothing of one another.")
    list_display = ["slug", "members", "created_at"]
    fields = readonly_fields = list_display
    ordering = ["slug"]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).annotate(member_count=Count("memberships"))

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_delete_permission = has_change_permission

    @display(description=_("members"))
    def members(self, tenant: Any) -> int:
        return tenant.member_count

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = TenantForm(request)
        if form.is_valid():
            with form.showing_refusal():
                tenant = people.add_tenant(form.cleaned_data["slug"], by=caller_for_session(request))
                choose_tenant(request, tenant.pk)
                messages.success(request, _("You are now in the tenant %(name)s.") % {"name": tenant})
                return redirect("admin:core_membership_changelist")
        return page(request, "console/form.html", _("Add a tenant"), opts=self.opts, form=form, submit=_("Add"))


class RoleForm(ConsoleForm):
    role = forms.ChoiceField(
        label=_("Role"),
        choices=Role.choices,
        help_text=_("A member sees what is theirs or shared. An admin manages the bot, the tools and the members."),
    )


class NewMemberForm(RoleForm):
    faults = {"user_not_found": "username", "already_a_member": "username", "user_exists": "password"}
    field_order = ["username", "role", "password"]

    username = forms.CharField(
        label=_("Username"), max_length=150, help_text=_("Someone who has signed in with Gitea is shown theirs.")
    )
    password = SecretField(label=_("First password"), strip=False, help_text=_("Only for a new user."))


@admin.register(Membership)
class MembershipAdmin(TenantAdmin):
    introduction = _("The people of this tenant. An operator needs no membership.")
    list_display = ["username", "role", "last_sign_in"]
    list_select_related = ["user"]
    search_fields = ["user__username"]
    ordering = ["user__username"]
    actions = None

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    @display(description=_("user"), ordering="user__username")
    def username(self, membership: Membership) -> str:
        return membership.user.username

    @display(description=_("last sign-in"), ordering="user__last_login")
    def last_sign_in(self, membership: Membership) -> Any:
        return membership.user.last_login

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        by = caller_for_session(request)
        by.require(scopes.ADMIN)
        form = NewMemberForm(request)
        if form.is_valid():
            with form.showing_refusal():
                people.add_member(**form.cleaned_data, by=by)
                return redirect("admin:core_membership_changelist")
        return page(request, "console/form.html", _("Add a member"), opts=self.opts, form=form, submit=_("Add"))

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if (membership := self.get_object(request, object_id)) is None:
            raise Http404
        by, form = self.caller(request, membership), RoleForm(request, initial={"role": membership.role})
        if "remove" in request.POST:
            people.remove_member(membership.user, by=by)
        elif form.is_valid():
            people.set_role(membership.user, form.cleaned_data["role"], by=by)
        else:
            about = {"opts": self.opts, "original": membership, "form": form, "removal": _("Remove from the tenant")}
            return page(request, "console/form.html", membership, **about)
        return redirect("admin:index" if membership.user == request.user else "admin:core_membership_changelist")
