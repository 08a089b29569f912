"""Where an upstream is, and whether the server may go there."""

import re
import shlex
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from django.utils.translation import gettext as _

from capabilities.models import Upstream
from capabilities.upstreams.redaction import credentials_in
from samovar.core.errors import Forbidden, SamovarError
from samovar.core.masking import mask_keys
from samovar.core.outbound import is_listed, is_plain_url

#: Starting a command may take this long, as with a first download by `npx`. A call's own time begins after it.
START_SECONDS = 180
#: Progress, or a question to a person, extends a call's deadline up to this.
CEILING_SECONDS = 1800
LONGEST_CALL_SECONDS = START_SECONDS + CEILING_SECONDS + 30

_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# These would choose another site at the same address, or change how messages are framed.
_OUR_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding"}


@dataclass(frozen=True)
class Target:
    """All that a connection needs."""

    upstream_id: int
    name: str
    timeout: int
    set_by_operator: bool
    url: str = field(repr=False)
    command: tuple[str, ...] = field(repr=False)
    secrets: tuple[tuple[str, str], ...] = field(repr=False)
    folder: str = ""
    shared: bool = False
    #: Names whose credentials ``secrets`` are. A session never outlives it, though its headers may be renewed.
    account: str = ""
    #: Set if each caller needs an account of their own, and then whether that is an OAuth sign-in.
    account_key: str = ""
    oauth: bool = False

    @classmethod
    def of(cls, upstream: Upstream) -> "Target":
        reach = (upstream.url, tuple(shlex.split(upstream.command)), tuple(upstream.secrets.items()))
        return cls(
            upstream.pk,
            upstream.name,
            upstream.timeout,
            upstream.set_by_operator,
            *reach,
            upstream.folder,
            upstream.shared,
            account_key=upstream.account_key,
            oauth=upstream.oauth,
        )

    def check_allowed(self) -> None:
        """Asked when the address is set, and again for each connection: the operator's list may have shrunk."""
        if self.set_by_operator:
            return
        if self.command:
            raise Forbidden("operator_only", _("Only the operator may make the server run a command."))
        if not is_listed(self.url):
            raise Forbidden(
                "host_not_allowed",
                _("The operator has not allowed upstreams at %(host)s.") % {"host": urlsplit(self.url).netloc},
                hint=_("Ask them to add it to SAMOVAR_UPSTREAM_ALLOWED_HOSTS."),
            )

    def scrub(self, text: str) -> str:
        """An upstream's complaint, without the credentials that it may quote."""
        return mask_keys(text, credentials_in(self.url, self.command, self.secrets))

    def continues_as(self, other: "Target") -> bool:
        """Whether a session that was opened for this one may go on for the other."""
        renewable = self.url and self.account
        same_place = (self.url, self.command, self.folder) == (other.url, other.command, other.folder)
        return same_place and self.shared == other.shared and bool(renewable or self.secrets == other.secrets)


def check_url(url: str) -> None:
    if not is_plain_url(url):
        raise SamovarError(
            "invalid_url",
            _("An upstream's URL is http:// or https://, a host and a path."),
            hint=_("Give credentials as a header, not before the host."),
        )


def check_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise SamovarError("invalid_header", _("A header's name is letters, digits, - and _."))
        if name.lower() in _OUR_HEADERS:
            raise SamovarError("invalid_header", _("The header %(name)s cannot be set.") % {"name": name})
        if not (value.isascii() and value.isprintable()):
            raise SamovarError("invalid_header", _("The value of %(name)s must be one line of ASCII.") % {"name": name})


def check_environment(variables: dict[str, str]) -> None:
    if not all(_VARIABLE_NAME.fullmatch(name) and "\0" not in value for name, value in variables.items()):
        raise SamovarError("invalid_variable", _("A variable's name is letters, digits and _, and its value is text."))
