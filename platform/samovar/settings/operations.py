"""Logs."""

from samovar.settings import env

LOG_LEVEL = env.text("SAMOVAR_LOG_LEVEL", "INFO", "The least level of Samovar's own log lines.").upper()
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "masked": {"()": "samovar.core.logs.MaskingFormatter", "fmt": "%(asctime)s %(levelname)s %(name)s %(message)s"}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "masked"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        **{name: {"level": LOG_LEVEL} for name in ("samovar", "capabilities", "gitea_agent", "memory_search")},
    },
}
