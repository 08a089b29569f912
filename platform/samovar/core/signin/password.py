"""Password sign-in. Attempts are counted in the database, so the limits hold across processes and machines."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm
from django.core.exceptions import ValidationError
from django.db.models import Count, Q
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext_lazy as _
from unfold.forms import AuthenticationForm as StyledAuthenticationForm

from samovar.core.models import SignInAttempt

WINDOW_MINUTES = 5
#: Wrong passwords in the window. One address alone cannot use up a name's, and so cannot lock its owner out.
LIMITS = {"pair": 5, "name": 25, "address": 100}


class SignInForm(StyledAuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": _("The username or the password is wrong."),
        "throttled": _("Too many wrong passwords. Try again in %(minutes)s minutes."),
    }

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        name = salted_hmac("samovar.signin", self.cleaned_data["username"], algorithm="sha256").hexdigest()
        address = address_of(self.request)
        if not admit(name, address):
            raise ValidationError(self.error_messages["throttled"], "throttled", {"minutes": WINDOW_MINUTES})
        cleaned = super().clean()
        SignInAttempt.objects.filter(name=name, address=address).delete()
        return cleaned

    def confirm_login_allowed(self, user: Any) -> None:
        """Roles decide what a user sees, and Django's staff flag decides nothing."""
        AuthenticationForm.confirm_login_allowed(self, user)


def address_of(request: HttpRequest) -> str:
    """What the outermost trusted proxy saw. Whatever stands before that in the header, the visitor wrote."""
    forwarded = request.headers.get("X-Forwarded-For", "").replace(",", " ").split()
    return [*forwarded, request.META.get("REMOTE_ADDR", "")][-settings.PROXIES - 1 :][0][:64]


def admit(name: str, address: str) -> bool:
    """The attempt is recorded before it is counted, so guesses that come at once see one another."""
    SignInAttempt.objects.filter(created_at__lt=timezone.now() - timedelta(minutes=WINDOW_MINUTES)).delete()
    attempt = SignInAttempt.objects.create(name=name, address=address)
    rules = {"pair": Q(name=name, address=address), "name": Q(name=name), "address": Q(address=address)}
    made = SignInAttempt.objects.aggregate(**{f"by_{key}": Count("pk", filter=rule) for key, rule in rules.items()})
    if all(made[f"by_{key}"] <= limit for key, limit in LIMITS.items()):
        return True
    attempt.delete()
    return False
