"""The home, the database, the web stack and Celery."""

from typing import Any
from urllib.parse import urlsplit

from samovar import environment, home
from samovar.settings import env

HOME = env.path(
    "SAMOVAR_HOME",
    environment.default_home(),
    "The folder that holds all data.",
    shown="the user's data folder",
)
home.prepare(HOME)

#: Names this home among the machines that share a database.
HOST_ID = home.read_or_generate(HOME / "host-id", size=6)

SECRET_KEY = env.text(
    "SAMOVAR_SECRET_KEY",
    "",
    "Signs sessions and encrypts stored secrets. Machines that share a database must share it.",
    shown="generated, in `secret.key` in the home",
) or home.read_or_generate(HOME / "secret.key", size=32)

DEBUG = False

# The address

PUBLIC_URL = env.read("SAMOVAR_PUBLIC_URL", "", "The address at which people and Gitea reach Samovar.", env.web_address)
ALLOWED_HOSTS = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    *env.words("SAMOVAR_ALLOWED_HOSTS", "More host names to answer to."),
]
if PUBLIC_URL:
    _public = urlsplit(PUBLIC_URL)
    ALLOWED_HOSTS.append(_public.netloc.removesuffix(f":{_public.port}"))
    CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]


CA_BUNDLE = env.read(
    "SAMOVAR_CA_BUNDLE", None, "A PEM file of private CAs, trusted beside the usual ones.", environment.existing_file
)

# The database


def _postgresql(url: str) -> dict[str, Any]:
    from psycopg import ProgrammingError, conninfo  # Deferred: it is heavy, and SQLite does without it.

    form = ValueError("write it as postgresql://USER:PASSWORD@HOST:PORT/NAME, with any @, / or % in them escaped")
    try:
        given = conninfo.conninfo_to_dict(url)
    except ProgrammingError:
        raise form from None  # its message quotes the password
    if not url.startswith(("postgres://", "postgresql://")) or "@" in f"{given.get('host')}{given.get('dbname', '@')}":
        raise form
    # Without these, a server that has vanished holds every thread for a quarter of an hour.
    patience = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 20_000}
    return {
        "ENGINE": "samovar.postgresql",
        "NAME": given.pop("dbname"),
        **{name.upper(): given.pop(name, "") for name in ("user", "password", "host", "port")},
        "CONN_MAX_AGE": None,
        "OPTIONS": {"application_name": "samovar", **patience, **given},
    }


EMBEDDED_DATABASE: dict[str, Any] = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": HOME / "samovar.db",
    "CONN_MAX_AGE": None,
    "OPTIONS": {
        # A deferred transaction that goes on to write fails at once, whatever the timeout.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON;",
    },
}
DATABASES = {
    "default": env.read(
        "SAMOVAR_DATABASE_URL", EMBEDDED_DATABASE, "A PostgreSQL database.", _postgresql, shown="SQLite, in the home"
    )
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# The web stack

INSTALLED_APPS = [
    "samovar.core",
    "samovar.serve",
    "samovar.demo",
    "capabilities",
    "gitea_agent",
    "memory_search",
    "unfold.apps.BasicAppConfig",
    "samovar.core.console.apps.ConsoleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "oauth2_provider",
    "allauth.account",
    "allauth.socialaccount",
]
MIDDLEWARE = [
    "samovar.core.web.middleware.EdgeMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "samovar.core.console.zones.ZoneMiddleware",
    "samovar.core.web.middleware.HostMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "samovar.core.console.repeats.RepeatMiddleware",
    "samovar.core.console.tenancy.TenantMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
BODY_SECONDS = env.number(
    "SAMOVAR_BODY_SECONDS", 20, "How long a client may be silent in the middle of a request's body.", minimum=1
)
WEB_THREADS = 32
ROOT_URLCONF = "samovar.urls"
WSGI_APPLICATION = "samovar.wsgi.application"
TEMPLATES: list[dict[str, Any]] = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # so there is no collectstatic step

AUTH_USER_MODEL = "core.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
# Browsers share cookies between the ports of one host, where Gitea may live too.
SESSION_COOKIE_NAME = "samovar_session"
CSRF_COOKIE_NAME = "samovar_csrf"
TIME_ZONE = "UTC"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "samovar.core.api.auth.BearerAuthentication",
        "samovar.core.api.auth.ConsoleAuthentication",
    ],
    "NON_FIELD_ERRORS_KEY": "nonFieldErrors",
    "DEFAULT_PERMISSION_CLASSES": ["samovar.core.api.auth.HasScope"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["samovar.core.api.parsers.BoundedJSONParser"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "samovar.core.api.parsers.ChunkedNegotiation",
    "DEFAULT_PAGINATION_CLASS": "samovar.core.api.pagination.NewestFirst",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "samovar.core.api.errors.handle",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
    "UNAUTHENTICATED_USER": None,
}

# Celery. The database is the queue: a message only wakes a worker, and a sweep makes up for a lost one.


def _redis(url: str) -> str:
    if not url.startswith(("redis://", "rediss://", "redis+socket://")):
        raise ValueError("it must start with redis://, rediss:// or redis+socket://")
    return url


REDIS_URL = env.read(
    "SAMOVAR_REDIS_URL", "", "A Redis server, as Celery's broker.", _redis, shown="a folder in the home"
)
if REDIS_URL:
    CELERY_BROKER_URL = REDIS_URL
    CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any] = {
        "global_keyprefix": "samovar:",
        "socket_connect_timeout": 1,
        "socket_timeout": 5,
        "max_retries": 0,  # a webhook's answer does not wait for Redis
    }
else:
    CELERY_BROKER_URL = "memory://localhost/"
    CELERY_BROKER_TRANSPORT = "samovar.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"folder": str(HOME / "broker"), "polling_interval": 0.05}
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_DEFAULT_QUEUE = "jobs"
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"  # in memory: every job is a sweep, and needs no history

DRAIN_SECONDS = env.number(
    "SAMOVAR_DRAIN_SECONDS", 5, "How long a stopping worker lets its turns run before it hands them back to the queue."
)
