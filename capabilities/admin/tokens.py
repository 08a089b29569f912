"""The console's pages of tokens."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import salted_hmac
from django.utils.html import format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from capabilities.access.actions import find_member, members_of
from capabilities.admin.base import ExpiryField, HubAdmin, own_or_managed
from capabilities.clients.snippets import CLIENTS, mcp_url, snippet_for, trial_command
from samovar.core import scopes, tokens
from samovar.core.admin.base import never
from samovar.core.admin.cells import with_code
from samovar.core.admin.pages import ConsoleForm, reporting_refusal
from samovar.core.errors import Conflict
from samovar.core.identity import Caller
from samovar.core.models import Role, Token
from samovar.core.scopes import SCOPE_LABELS


class TokenForm(ConsoleForm):
    faults = {
        "name_taken": "name",
        "unknown_scope": "more_scopes",
        "beyond_user_rights": "scopes",
        "operator_only": "scopes",
        "forbidden": "more_scopes",
    }

    name = forms.CharField(label=_("Name"), max_length=100, help_text=_("Where it will be used, such as ann-laptop."))
    scopes = forms.MultipleChoiceField(label=_("Scopes"), required=False, widget=forms.CheckboxSelectMultiple)
    more_scopes = forms.CharField(
        label=_("Narrower scopes"),
        required=False,
        help_text=_("Such as capability:invoke:capability.ping, with spaces between."),
    )
    user = forms.ChoiceField(
        label=_("Acts as"), required=False, help_text=_("It never has more rights than this user.")
    )
    org = forms.CharField(label=_("Organisation"), max_length=100, required=False)
    rate = forms.IntegerField(label=_("Calls a minute"), min_value=1, max_value=2**31 - 1, required=False)
    expires_at = ExpiryField()
    portable_names = forms.BooleanField(
        label=_("Tool names without dots"),
        help_text=_("Claude Desktop, claude.ai and Copilot CLI need this."),
        required=False,
    )

    def __init__(self, request: HttpRequest, by: Caller) -> None:
        """A link can tick more of a member's scopes, as with ``?scope=memory:write``."""
        ticked = [
            scopes.ALL_CAPABILITIES,
            scopes.MEMORY_READ,
            *scopes.MEMBER.intersection(request.GET.getlist("scope")),
        ]
        super().__init__(request, initial={"scopes": ticked, "user": request.user.get_username()})
        self.offer("scopes", [(scope, f"{label} ({scope})") for scope, label in SCOPE_LABELS.items() if by.has(scope)])
        if by.has(scopes.ADMIN):
            names = members_of(by.tenant_id).values_list("username", "username")
            self.offer("user", [("", _("No user: a service")), *names])
        else:
            for name in ("user", "org", "rate"):
                del self.fields[name]

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        given["scopes"] = [*given.get("scopes", ()), *given.pop("more_scopes", "").replace(",", " ").split()]
        if not given["scopes"]:
            self.add_error("scopes", _("Choose at least one scope."))
        return given


@admin.register(Token)
class TokenAdmin(HubAdmin):
    introduction = _("A token lets an MCP client or a script act here. Clients that signed in are listed too.")
    view_role = Role.MEMBER
    list_display = ["name", "user", "shown_state", "scope_list", "kind", "made_by", "expires_at"]
    list_select_related = ["tenant", "user", "made_by"]
    search_fields = ["name", "user__username"]
    ordering = ["-pk"]
    has_delete_permission = never

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return own_or_managed(super().get_queryset(request), request).filter(revoked_at=None, binding__isnull=True)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    @display(description=_("scopes"))
    def scope_list(self, token: Token) -> str:
        return format_html_join("", "<div>{}</div>", ([text] for text in _scope_texts(token)))

    @display(description=_("state"), label={"active": "success", "expired": "danger", "user_off": "warning"})
    def shown_state(self, token: Token) -> tuple[str, object]:
        return token.state.value, token.state.label

    @display(description=_("kind"))
    def kind(self, token: Token) -> object:
        return "OAuth" if token.oauth_client else _("token")

    def new(self, request: HttpRequest, by: Caller) -> HttpResponse:
        form = TokenForm(request, by)
        if form.is_valid():
            with form.showing_refusal():
                given = form.cleaned_data
                username = given.pop("user", request.user.get_username())
                user = find_member(username, by=by) if username else None
                return self._show(request, *tokens.create_token(**given, user=user, by=by))
        return self.page(request, "console/form.html", None, form=form, submit=_("Create the token"))

    def detail(self, request: HttpRequest, obj: Token, by: Caller) -> HttpResponse:
        with reporting_refusal(request):
            if "rotate" in request.POST:
                return self._show(request, *_rotate(obj, request.POST["rotate"], by))
            if "revoke" in request.POST:
                tokens.revoke_token(obj, by=by)
                messages.success(request, _("The token is revoked."))
                return self.to_list()
        return self._show(request, obj, "")

    def _show(self, request: HttpRequest, token: Token, secret: str) -> HttpResponse:
        """The secret is in this response alone, of which ``RepeatMiddleware`` keeps a sealed copy for some minutes."""
        return self.page(
            request,
            "capabilities/token.html",
            token,
            secret=secret,
            scope_texts=_scope_texts(token),
            notice=tokens.notice_for(token),
            edition=_edition_of(token),
            url=mcp_url(),
            trial=trial_command(),
            snippets=list(map(snippet_for, CLIENTS)),
        )


def _scope_texts(token: Token) -> list[str]:
    return [with_code(str(SCOPE_LABELS.get(scope, scope)), scope) for scope in token.scopes]


def _edition_of(token: Token) -> str:
    """Changes with the secret, and tells nothing of it."""
    return salted_hmac("capabilities.rotation", token.digest, algorithm="sha256").hexdigest()


@transaction.atomic
def _rotate(token: Token, edition: str, by: Caller) -> tuple[Token, str]:
    """Reloading the page that shows a new secret sends its form again, which must not end that secret."""
    if edition != _edition_of(Token.objects.select_for_update().get(pk=token.pk)):
        message = gettext("The secret has been replaced since that page was shown, and was not replaced again.")
        raise Conflict("already_rotated", message, hint=gettext("If you have lost it, replace it once more."))
    return tokens.rotate_token(token, by=by)
