"""The address at which others reach this installation."""

from django.conf import settings

from samovar.home import write_private


def remember_local_url(url: str) -> None:
    write_private(settings.HOME / "local-url", url)


def local_url() -> str:
    """Where ``serve`` last listened on this machine."""
    file = settings.HOME / "local-url"
    return file.read_text() if file.exists() else "http://127.0.0.1:8000"


def public_url() -> str:
    return settings.PUBLIC_URL or local_url()
