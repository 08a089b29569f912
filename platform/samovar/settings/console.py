"""The console: its look, its languages, sign-in, and what a page may load."""

from pathlib import Path
from typing import Any

from samovar import __version__
from samovar.settings import capabilities, env

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
LOGOUT_REDIRECT_URL = "admin:login"
CSRF_FAILURE_VIEW = "samovar.core.console.errors.stale_form"
PROXIES = env.number(
    "SAMOVAR_PROXIES",
    0,
    "How many proxies in front of Samovar add to `X-Forwarded-For`. Sign-in is throttled by address.",
)

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LANGUAGE_COOKIE_NAME = "samovar_language"
LANGUAGE_COOKIE_AGE = 365 * 24 * 3600
LOCALE_PATHS = [Path(__file__).parents[1] / "locale"]
FORMAT_MODULE_PATH = "samovar.formats"

_TEAL = {
    "50": "98.4% .014",
    "100": "95.3% .04",
    "200": "91% .07",
    "300": "85.5% .1",
    "400": "77.7% .12",
    "500": "68% .115",
    "600": "52% .09",
    "700": "45% .078",
    "800": "40% .066",
    "900": "35% .056",
    "950": "27% .04",
}
UNFOLD = {
    "SITE_TITLE": "Samovar",
    "SITE_HEADER": "Samovar",
    "SITE_URL": None,
    "SITE_ICON": "/static/console/samovar.svg",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": "/static/console/samovar.svg"}],
    "SHOW_HISTORY": False,  # the audit trail has it, for every door
    "SHOW_LANGUAGES": True,
    "COLORS": {"primary": {weight: f"oklch({shade} 195)" for weight, shade in _TEAL.items()}},
    "STYLES": ["/static/console/console.css"],
    "SCRIPTS": ["/static/console/keyboard.js", "/static/console/console.js"],
}

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        # The theme's Alpine.js compiles the expressions in its own attributes. No inline script or handler runs.
        "script-src": ["'self'", "'unsafe-eval'"],
        "style-src": ["'self'", "'unsafe-inline'"],
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

# django-allauth does the OAuth exchange with Gitea, and nothing else: none of its own pages is served.
SOCIALACCOUNT_ADAPTER = "samovar.core.signin.gitea.GiteaAccounts"
ACCOUNT_ADAPTER = "samovar.core.signin.gitea.Accounts"
ACCOUNT_EMAIL_VERIFICATION = "none"
SOCIALACCOUNT_REQUESTS_TIMEOUT = 20
MIGRATION_MODULES = capabilities.MIGRATION_MODULES | {
    app: f"samovar.core.signin.migrations.{app}" for app in ("account", "socialaccount")
}

SPECTACULAR_SETTINGS: dict[str, Any] = {
    "TITLE": "Samovar",
    "DESCRIPTION": "Send a token as `Authorization: Bearer TOKEN`. Lists are pages of `{results, next}`, newest first. "
    "Every refusal has the shape `Error`.",
    "VERSION": __version__,
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "POSTPROCESSING_HOOKS": ["samovar.core.api.errors.add_errors"],
}
