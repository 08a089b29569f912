"""The admin site: who may enter, and the sidebar."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from csp.decorators import csp_replace
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.decorators import method_decorator
from django.utils.translation import gettext as _
from unfold.sites import UnfoldAdminSite

from samovar.core import dashboard
from samovar.core.console.errors import refusal
from samovar.core.console.home import home
from samovar.core.console.tenancy import redirect_to_tenant
from samovar.core.dashboard import Section
from samovar.core.errors import SamovarError
from samovar.core.identity import caller_for_session, tenants_open_to
from samovar.core.models import SignInServer
from samovar.core.people import audit_own_account
from samovar.core.signin.password import SignInForm

#: A browser holds the redirect that answers a form to this rule too, and Gitea may redirect further.
allow_gitea_redirect = csp_replace({"form-action": None})


def may_enter(user: Any) -> bool:
    """Roles decide, not Django's staff flag."""
    return user.is_active and (user.is_superuser or user.memberships.exists())


class ConsoleSite(UnfoldAdminSite):
    def has_permission(self, request: HttpRequest) -> bool:
        return may_enter(request.user)

    def get_urls(self) -> list[Any]:
        """Without the routes that no page uses, and that look up any model's rows."""
        unused = ("search", "autocomplete", "view_on_site")
        return [route for route in super().get_urls() if getattr(route, "name", "") not in unused]

    def admin_view(self, view: Callable[..., HttpResponse], cacheable: bool = False) -> Callable[..., HttpResponse]:
        @wraps(view)
        def explaining(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
            try:
                return redirect_to_tenant(request, view(request, *args, **kwargs))
            except SamovarError as error:
                return refusal(request, error)

        return super().admin_view(explaining, cacheable)

    def index(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return home(request)

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        """The sidebar takes its place. Working it out would be a fifth of each page's time."""
        return []

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        user: Any = request.user
        before, response = user.password, super().password_change(request, extra_context)
        if user.password != before:
            audit_own_account("user.password_changed", user)
        return response

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:index")

    @method_decorator(allow_gitea_redirect)
    def login(self, request: HttpRequest, extra_context: Any = None) -> Any:
        if request.user.is_authenticated and not self.has_permission(request):
            return redirect("account")
        context = {**self.each_context(request), "title": _("Sign in"), "gitea": SignInServer.objects.first()}
        options = {"template_name": "console/sign_in.html", "redirect_authenticated_user": True}
        return LoginView.as_view(authentication_form=SignInForm, extra_context=context, **options)(request)

    def extra_context(self, context: dict[str, Any], request: HttpRequest) -> dict[str, Any]:
        if context["has_permission"]:
            tenants = list(tenants_open_to(request.user))
            context["chosen_tenant"] = caller_for_session(request).tenant
            context["account_links"] = [{"title": _("Your account"), "link": reverse("own-account")}]
            if len(tenants) > 1:
                context |= {"site_dropdown": tenants, "site_subheader": context["chosen_tenant"]}
        return context

    def get_sidebar_list(self, request: HttpRequest) -> list[dict[str, Any]]:
        pages = dashboard.pages_for(caller_for_session(request))
        home = _entry(_("Home"), "home", reverse("admin:index"))
        sections = {
            section: [
                _entry(page.title, page.icon, reverse(page.url_name)) for page in pages if page.section == section
            ]
            for section in Section
        }
        above = [entry for entries in sections.values() for entry in entries if request.path.startswith(entry["link"])]
        max(above, key=lambda entry: len(entry["link"]), default=home)["active"] = bool(above) or (
            request.path == home["link"]
        )
        folded = (Section.TEAM, Section.MACHINE)
        groups = [{"title": key.label, "items": items, "collapsible": key in folded} for key, items in sections.items()]
        return [{"items": [home]}, *groups]


def _entry(title: Any, icon: str, link: str) -> dict[str, Any]:
    return {"title": title, "icon": icon, "link": link, "has_permission": True, "active": False}
