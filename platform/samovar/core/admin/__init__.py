from samovar.core.admin import people, records  # noqa: F401
