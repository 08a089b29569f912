"""What an upstream asks of each user: their own headers or variables, an OAuth sign-in, or nothing."""

import re
import uuid
from typing import TypedDict

from django.utils.translation import gettext as _

from capabilities.models import Upstream
from capabilities.upstreams.target import check_environment, check_headers
from samovar.core import scopes
from samovar.core.errors import Forbidden, SamovarError
from samovar.core.identity import Caller

MAX_NAMES = 10
# A loader, a shell, a runtime or a package manager reads these to decide which code it runs.
_CHOOSES_CODE = re.compile(
    r"(LD|DYLD|NODE|NPM_CONFIG|YARN|BUN|DENO|UV|PIP|PIPX|GIT|BASH|XDG|DOTNET|CORECLR|GEM|BUNDLE|LUA|OPENSSL|SSL)_.*"
    r"|(PYTHON|PERL|RUBY).*|.*(_OPTIONS|_OPTS|_PROXY|_CA_BUNDLE|_HOME)|(CLASS|GCONV_)?PATH"
    r"|HOME|SHELL|SHELLOPTS|ENV|IFS|PS4|ZDOTDIR|TMPDIR|EDITOR|VISUAL|PAGER|BROWSER|GOFLAGS|GOPROXY|PHPRC|DOCKER_HOST",
    re.IGNORECASE,
)


class AccountSettings(TypedDict, total=False):
    """What is left out stays as it is."""

    personal_names: list[str]
    oauth: bool
    oauth_scopes: str
    client_id: str
    client_secret: str


def apply(upstream: Upstream, given: AccountSettings, *, moved: bool, by: Caller) -> None:
    """Check and apply, without saving. ``moved`` says that the upstream has just been given another address."""
    before = _terms(upstream)
    names = list(dict.fromkeys(given.get("personal_names", [] if given.get("oauth") else upstream.personal_names)))
    if upstream.command and names != upstream.personal_names and not by.has(scopes.OPERATOR):
        raise Forbidden("operator_only", _("Only the operator may set a command, or its variables."))
    upstream.personal_names, upstream.oauth = names, given.get("oauth", upstream.oauth and not names)
    if not upstream.oauth:
        upstream.client_id = upstream.oauth_scopes = ""
    client_id = given.get("client_id", upstream.client_id).strip()
    if moved or not client_id or client_id != upstream.client_id:
        upstream.client_secret = upstream.issuer = ""
    upstream.client_id = client_id
    upstream.client_secret = given.get("client_secret", "").strip() or upstream.client_secret
    upstream.oauth_scopes = " ".join(given.get("oauth_scopes", upstream.oauth_scopes).split())
    _check(upstream)
    if moved or _terms(upstream) != before:
        upstream.account_key = uuid.uuid4().hex if upstream.oauth or names else ""


def _terms(upstream: Upstream) -> tuple[object, ...]:
    return sorted(upstream.personal_names), upstream.oauth, upstream.client_id, upstream.oauth_scopes


def _check(upstream: Upstream) -> None:
    names = upstream.personal_names
    if upstream.oauth and (upstream.command or names):
        raise SamovarError("invalid_oauth", _("An OAuth sign-in goes with a URL, and without personal headers."))
    if not upstream.oauth and (upstream.client_id or upstream.oauth_scopes):
        raise SamovarError("invalid_oauth", _("A client and scopes go with an OAuth sign-in."))
    if upstream.client_secret and not upstream.client_id:
        raise SamovarError("invalid_client_id", _("A client secret needs its client id."))
    if len(names) > MAX_NAMES:
        message = _("An upstream can ask each user for at most %(count)s values.") % {"count": MAX_NAMES}
        raise SamovarError("invalid_personal_names", message)
    try:
        (check_headers if upstream.url else check_environment)(dict.fromkeys(names, ""))
    except SamovarError as error:
        raise SamovarError("invalid_personal_names", error.message) from None
    if upstream.command and (name := next(filter(_CHOOSES_CODE.fullmatch, names), None)):
        message = _("A member who sets %(name)s could choose the code that the command runs.") % {"name": name}
        raise SamovarError("invalid_personal_names", message, hint=_("Ask only for credentials."))
