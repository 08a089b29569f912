"""Web addresses: this installation's own, and those that people give it."""

from django.conf import settings
from django.utils.translation import gettext as _

from samovar.core.errors import SamovarError
from samovar.home import write_private
from samovar.settings.env import web_address


def remember_local_url(url: str) -> None:
    write_private(settings.HOME / "local-url", url)


def local_url() -> str:
    """Where ``serve`` last listened on this machine."""
    file = settings.HOME / "local-url"
    return file.read_text() if file.exists() else "http://127.0.0.1:8000"


def public_url() -> str:
    return settings.PUBLIC_URL or local_url()


def checked_address(value: str, code: str) -> str:
    """An address that a person gave, without its last slash. The refusal does not repeat it: it may hold a password."""
    try:
        return web_address(value.strip())
    except ValueError:
        hint = _("Give one that starts with http:// or https://, and has no credentials, query or fragment.")
        raise SamovarError(code, _("The address is not valid."), hint=hint) from None
