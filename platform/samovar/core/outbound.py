"""The trust and the proxies that every outgoing connection shares, and the hosts that a tenant's admin may choose."""

import os
import re
import ssl
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import certifi
from django.conf import settings
from django.utils.translation import gettext as _

from samovar.core.errors import SamovarError
from samovar.home import write_private

# So plain that no two parsers can disagree on the host.
_URL = re.compile(r"https?://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?([/?][!-\[\]-~]*)?", re.IGNORECASE | re.ASCII)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_CA_VARIABLES = ("SSL_CERT_FILE", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def ca_file() -> Path:
    """The usual CAs and the private ones, in one file: git and Codex take only one."""
    usual = Path(ssl.get_default_verify_paths().cafile or certifi.where()).resolve()
    return _joined(usual, settings.CA_BUNDLE, settings.HOME)


@cache
def _joined(usual: Path, private: Path | None, home: Path) -> Path:
    if private is None:
        return usual
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(private)
    except OSError:
        raise SamovarError(
            "invalid_ca_bundle",
            _("%(file)s holds no PEM certificate.") % {"file": private},
            hint=_("Check SAMOVAR_CA_BUNDLE."),
        ) from None
    joined = home / "ca-bundle.pem"
    write_private(joined, "\n".join(file.read_text("utf-8-sig", errors="replace") for file in (usual, private)))
    return joined


def tls_context() -> ssl.SSLContext:
    """For httpx2's ``verify``. httpx2 reads the proxy variables itself."""
    return _context(ca_file())


@cache
def _context(file: Path) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=file)


def ca_environment() -> dict[str, str]:
    return dict.fromkeys(_CA_VARIABLES, str(ca_file()))


def network_environment() -> dict[str, str]:
    """The variables that give a child process the same trust and proxies."""
    environment = ca_environment()
    for name in _PROXY_VARIABLES:
        if value := os.environ.get(name) or os.environ.get(name.upper()):
            environment[name] = environment[name.upper()] = value
    return environment


def is_plain_url(url: str) -> bool:
    try:
        return bool(_URL.fullmatch(url)) and urlsplit(url).port != 0
    except ValueError:
        return False


def is_listed(url: str) -> bool:
    """An entry without a port allows only the scheme's own: other services live on the other ports."""
    parts = urlsplit(url)
    usual = 443 if parts.scheme == "https" else 80
    host, port = parts.hostname or "", parts.port or usual
    for entry in settings.UPSTREAM_ALLOWED_HOSTS:
        allowed = urlsplit(entry if "://" in entry else f"//{entry}")
        name = allowed.hostname or ""
        if (host == name or (name.startswith("*.") and host.endswith(name[1:]))) and port == (allowed.port or usual):
            return allowed.scheme in ("", parts.scheme)
    return False
