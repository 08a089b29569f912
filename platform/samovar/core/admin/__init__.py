from samovar.core.admin import notifications, people, records  # noqa: F401
