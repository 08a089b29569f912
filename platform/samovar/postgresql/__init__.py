"""The database backend for ``SAMOVAR_DATABASE_URL``."""
