from typing import Any

from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpRequest
from unfold.forms import AuthenticationForm as StyledAuthenticationForm
from unfold.sites import UnfoldAdminSite


class SignInForm(StyledAuthenticationForm):
    def confirm_login_allowed(self, user: Any) -> None:
        AuthenticationForm.confirm_login_allowed(self, user)
        if not may_enter(user):
            raise self.get_invalid_login_error()


def may_enter(user: Any) -> bool:
    """Roles decide, not Django's staff flag."""
    return user.is_active and (user.is_superuser or user.memberships.exists())


class ConsoleSite(UnfoldAdminSite):
    login_form = SignInForm

    def has_permission(self, request: HttpRequest) -> bool:
        return may_enter(request.user)
