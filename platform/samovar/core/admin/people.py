from collections.abc import Iterable
from typing import Any, cast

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
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget, UnfoldBooleanWidget

from samovar.core import people, scopes, tokens
from samovar.core.admin.base import OperatorAdmin, TenantAdmin, never
from samovar.core.admin.pages import ConsoleForm, EditionMixin, SecretField, page, report_no_change
from samovar.core.audit import Hidden, audit, differs, snapshot
from samovar.core.console.tenancy import choose_tenant
from samovar.core.identity import caller_for_session
from samovar.core.models import Membership, Role, Tenant, Token, User
from samovar.core.text import storable

# Roles take the place of Django's groups, and allauth's pages would let an account be linked by hand.
admin.site.unregister(
    [model for model in admin.site._registry if model._meta.app_label in ("auth", "account", "socialaccount")]
)


class MadeTokensField(forms.TypedMultipleChoiceField):
    """The tokens that somebody made for others, each ticked for revoking."""

    widget = UnfoldAdminCheckboxSelectMultipleWidget

    def __init__(self, help_text: Any) -> None:
        super().__init__(label=_("Revoke the tokens that they made"), help_text=help_text, coerce=int, required=False)

    def offer(self, made: Iterable[Token]) -> list[int]:
        """Returns the field's initial value."""
        labels = {
            token.pk: f"{token} ({token.tenant}; {token.user or _('No user: a service')}; {' '.join(token.scopes)})"
            for token in made
        }
        self.choices = list(labels.items())
        return list(labels)


class OperatorUserForm(EditionMixin, UserChangeForm):
    revoke = MadeTokensField(_("Only if this change takes away their right to make them."))
    unlink = forms.BooleanField(
        label=_("Unlink Gitea"),
        required=False,
        widget=UnfoldBooleanWidget,
        help_text=_("Frees their Gitea account, so that it can be linked to another user."),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if made := list(tokens.made_for_others(self.instance)):
            self.initial["revoke"] = cast(MadeTokensField, self.fields["revoke"]).offer(made)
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
    audited = ["username", "email", "is_active", "is_superuser"]
    actions = None
    has_delete_permission = never  # Sessions and the audit trail name users. One who has left is made inactive.

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).prefetch_related("memberships__tenant")

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        if obj is None:
            return self.add_fieldsets
        unlink = ["unlink"] if obj.socialaccount_set.exists() else []
        revoke = ["revoke"] if obj != request.user and tokens.made_for_others(obj).exists() else []
        return [(None, {"fields": ["username", "password", "email", "is_active", "is_superuser", *revoke, *unlink]})]

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        vars(obj)["before"] = change and snapshot(User.objects.get(pk=obj.pk), *self.audited)
        super().save_model(request, obj, form, change)
        by = caller_for_session(request)
        if form.cleaned_data.get("unlink"):
            people.unlink_gitea(obj, by=by)
        if any(form.initial.get(flag) and not getattr(obj, flag) for flag in ("is_active", "is_superuser")):
            ticked = [token for token in people.tokens_beyond_rights(obj) if token.pk in form.cleaned_data["revoke"]]
            _report(request, tokens.revoke_all_but((), ticked, by=by))

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        """The last operator cannot lock themselves out."""
        return ["is_active", "is_superuser"] if obj == request.user else []

    @display(description=_("tenants"))
    def tenants(self, user: User) -> str:
        return ", ".join(f"{each.tenant} ({each.get_role_display()})" for each in user.memberships.all())

    @display(description=_("Operator"), boolean=True, ordering="is_superuser")
    def operator(self, user: User) -> bool:
        return user.is_superuser

    def log_addition(self, request: HttpRequest, obj: User, message: Any) -> Any:
        audit("user.added", obj, by=caller_for_session(request), user=obj.username)

    def log_change(self, request: HttpRequest, obj: User, message: Any) -> Any:
        before = vars(obj).get("before", {"password": Hidden(None)})  # The page for a password saves by itself.
        if differs(obj, before):
            by = caller_for_session(request)
            audit("user.changed", obj, by=by, before=before, user=obj.username, changes=message)

    def response_change(self, request: HttpRequest, obj: User) -> HttpResponse:
        if differs(obj, vars(obj)["before"]) or "unlink" in request.POST:
            return super().response_change(request, obj)
        report_no_change(request)
        return redirect(request.path if "_continue" in request.POST else "admin:core_user_changelist")


class TenantForm(ConsoleForm):
    faults = {"invalid_tenant": "slug", "name_taken": "slug"}

    slug = forms.SlugField(label=_("Name"), max_length=50, help_text=_("Letters, digits, - and _."))


@admin.register(Tenant)
class TenantListAdmin(OperatorAdmin):
    introduction = _("Tenants share the machine and the model, and see nothing of one another.")
    list_display = ["slug", "members", "created_at"]
    fields = readonly_fields = list_display
    ordering = ["slug"]
    has_change_permission = has_delete_permission = never

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).annotate(member_count=Count("memberships"))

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


class MemberForm(RoleForm):
    revoke = MadeTokensField(_("Only if you remove them, or make them a plain member."))

    def __init__(self, request: HttpRequest, membership: Membership, made: list[Token]) -> None:
        super().__init__(request, initial={"role": membership.role})
        self.fields["role"].required = "remove" not in request.POST
        if made:
            self.initial["revoke"] = cast(MadeTokensField, self.fields["revoke"]).offer(made)
        else:
            del self.fields["revoke"]

    def kept(self) -> set[int]:
        """A request that does not come from the page has unticked nothing."""
        offered = self.initial.get("revoke", ()) if "_edition" in self.data else ()
        return set(offered).difference(self.cleaned_data.get("revoke", ()))


class NewMemberForm(RoleForm):
    faults = {"user_not_found": "username", "already_a_member": "username", "user_exists": "password"}
    field_order = ["username", "role", "password"]

    username = forms.CharField(
        label=_("Username"), max_length=150, help_text=_("Someone who has signed in with Gitea is shown theirs.")
    )
    password = SecretField(label=_("First password"), strip=False, help_text=_("Only for a new user."))

    def __init__(self, request: HttpRequest, tenant_id: int) -> None:
        """A name that is taken may be a stranger's, so the form asks. The answer holds for that one person."""
        super().__init__(request)
        name = User.normalize_username(storable(self.data.get("username", "")).strip())
        if person := User.objects.filter(username=name).exclude(memberships__tenant=tenant_id).first():
            question = _(
                "%(name)s is an existing person, who keeps their own password. "
                "If you mean them, tick this. For someone new, choose another username."
            )
            del self.fields["password"]
            self.fields[f"existing_{person.pk}"] = forms.BooleanField(
                label=_("Add this existing person"),
                widget=UnfoldBooleanWidget,
                error_messages={"required": question % {"name": person}},
            )
            self.use_required_attribute = False  # or the browser would insist on the tick for another name too


@admin.register(Membership)
class MembershipAdmin(TenantAdmin):
    introduction = _("The people of this tenant. An operator needs no membership.")
    list_display = ["username", "role", "last_sign_in"]
    list_select_related = ["user"]
    search_fields = ["user__username"]
    ordering = ["user__username"]
    actions = None
    has_delete_permission = never

    @display(description=_("user"), ordering="user__username")
    def username(self, membership: Membership) -> str:
        return membership.user.label

    @display(description=_("last sign-in"), ordering="user__last_login")
    def last_sign_in(self, membership: Membership) -> Any:
        return membership.user.last_login

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        by = caller_for_session(request)
        by.require(scopes.ADMIN)
        form = NewMemberForm(request, by.tenant_id)
        if form.is_valid():
            with form.showing_refusal():
                given = form.cleaned_data
                added = people.add_member(given["username"], given["role"], given.get("password", ""), by=by)
                said = _("%(name)s is now an admin.") if added.role == Role.ADMIN else _("%(name)s is now a member.")
                messages.success(request, said % {"name": added.user})
                return redirect("admin:core_membership_changelist")
        return page(request, "console/form.html", _("Add a member"), opts=self.opts, form=form, submit=_("Add"))

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if (membership := self.get_object(request, object_id)) is None:
            raise Http404
        by, user = self.caller(request, membership), membership.user
        form = MemberForm(request, membership, people.tokens_at_stake(user, by=by))
        if not form.is_valid():
            about = {"opts": self.opts, "original": membership, "form": form, "removal": _("Remove from the tenant")}
            return page(request, "console/form.html", membership, **about)
        if "confirmed" not in request.POST and (question := self._question(request, membership, form)):
            return question
        if "remove" in request.POST:
            _report(request, people.remove_member(user, by=by, keep=form.kept()))
            messages.success(request, _("%(name)s is no longer a member.") % {"name": user})
        elif (role := form.cleaned_data["role"]) != membership.role:
            _report(request, people.change_role(user, role, by=by, keep=form.kept() if role == Role.MEMBER else ()))
            messages.success(
                request, _("%(name)s now has the role %(role)s.") % {"name": user, "role": Role(role).label}
            )
        else:
            report_no_change(request)
        return redirect("/admin/" if user == request.user else "admin:core_membership_changelist")

    def _question(self, request: HttpRequest, membership: Membership, form: MemberForm) -> HttpResponse | None:
        """The page that asks before a removal, or before the tenant loses its last admin."""
        names, role = {"name": membership.user, "tenant": membership.tenant}, form.cleaned_data["role"]
        removing, warnings = "remove" in request.POST, []
        if removing:
            warnings.append(_("%(name)s will lose access to %(tenant)s, with their tokens and groups there.") % names)
        if (removing or role != Role.ADMIN) and people.is_last_admin(
            membership.user, by=self.caller(request, membership)
        ):
            warnings.append(
                _("%(name)s is the last admin of %(tenant)s. Only the operator could then manage it.") % names
            )
        if not warnings:
            return None
        ticked = [("revoke", pk) for pk in form.initial.get("revoke", ()) if pk not in form.kept()]
        carried = [("confirmed", "yes"), ("remove", "") if removing else ("role", role), *ticked]
        submit = _("Yes, remove them") if removing else _("Yes, make them a plain member")
        about = {"opts": self.opts, "original": membership, "form": form, "carried": carried, "warnings": warnings}
        return page(request, "console/confirm_member.html", _("Are you sure?"), submit=submit, **about)


def _report(request: HttpRequest, made: list[Token]) -> None:
    if revoked := [token.name for token in made if token.revoked_at]:
        messages.success(request, _("These tokens are revoked: %(names)s.") % {"names": ", ".join(revoked)})
