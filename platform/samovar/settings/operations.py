"""Logs, metrics, mail, and life behind a TLS proxy."""

import re
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from samovar.logs import without_path
from samovar.settings import env
from samovar.settings.base import PUBLIC_URL


def _choice(name: str, choices: list[str], help: str) -> str:
    """The first choice is the default."""

    def parse(value: str) -> str:
        if value.lower() not in choices:
            raise ValueError(f"it must be one of {', '.join(choices)}")
        return value.lower()

    return env.read(name, choices[0], help, parse)


LOG_LEVEL = _choice(
    "SAMOVAR_LOG_LEVEL", ["info", "debug", "warning", "error"], "The least level of Samovar's own log lines."
).upper()
LOG_FORMAT = _choice("SAMOVAR_LOG_FORMAT", ["text", "json"], "`text`, or `json` for one object a line.")
LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"()": "samovar.core.lib.formatters.TextFormatter"},
        "json": {"()": "samovar.core.lib.formatters.JsonFormatter"},
    },
    "filters": {"without_path": {"()": "django.utils.log.CallbackFilter", "callback": without_path}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": LOG_FORMAT}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "django.request": {"filters": ["without_path"]},
        **{name: {"level": LOG_LEVEL} for name in ("samovar", "capabilities", "gitea_agent", "memory_search")},
    },
}


def _long_enough(value: str) -> str:
    if len(value) < 16:
        raise ValueError("it must have at least 16 characters")
    return value


METRICS_TOKEN = env.read(
    "SAMOVAR_METRICS_TOKEN", "", "A bearer token that opens `/metrics` and nothing else.", _long_enough
)


def _mail_server(value: str) -> str:
    form = "write it as smtp://USER:PASSWORD@HOST:PORT, or with smtps or smtp+plain, and escape any @, / or % in them"
    try:
        parts = urlsplit(value)
        valid = parts.hostname and parts.port != 0 and not (parts.path.strip("/") or parts.query or parts.fragment)
    except ValueError:
        raise ValueError(form) from None  # its message may quote the password
    if not valid or parts.scheme not in ("smtp", "smtps", "smtp+plain"):
        raise ValueError(form)
    if parts.scheme == "smtp+plain" and parts.username:
        raise ValueError("smtp+plain would send the password unencrypted, so use smtp or smtps")
    return value


def _sender(value: str) -> str:
    if not re.fullmatch(r"[\w.+-]+@[\w.-]+", value, re.ASCII):
        raise ValueError("it must be one mail address, such as samovar@example.com")
    return value


MAIL_URL = env.read(
    "SAMOVAR_MAIL_URL",
    "",
    "The mail server for notifications: `smtp://USER:PASSWORD@HOST` (STARTTLS), `smtps://…` or `smtp+plain://HOST`.",
    _mail_server,
)
MAIL_FROM = env.read("SAMOVAR_MAIL_FROM", "", "The mail address that notifications come from.", _sender)

if urlsplit(PUBLIC_URL).path:
    raise ImproperlyConfigured("SAMOVAR_PUBLIC_URL is not valid: Samovar needs a host name or a port, without a path.")

_hsts_seconds = env.number(
    "SAMOVAR_HSTS_SECONDS",
    30 * 24 * 3600,
    "With an https address: how long browsers refuse plain HTTP to its host name, on any port. 0 turns that off.",
)
if urlsplit(PUBLIC_URL).scheme == "https":
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_HSTS_SECONDS = _hsts_seconds
    SILENCED_SYSTEM_CHECKS = [
        *("security.W005", "security.W021"),  # HSTS for subdomains, and preloading, bind other people's servers
        "oauth2_provider.W008",  # MCP clients receive their code at http://127.0.0.1
    ]
