"""The web application: Django's, with a short cut for the views of ``settings.BARE_VIEWS``."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from django.conf import settings
from django.core.handlers.wsgi import WSGIRequest
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections
from django.utils import translation
from django.utils.module_loading import import_string

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "samovar.settings")

_django = get_wsgi_application()
_bare_views = {path: import_string(view) for path, view in settings.BARE_VIEWS.items()}


def application(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
    """Middleware and URL resolving would cost a tool call more than the call itself."""
    view = _bare_views.get(environ["PATH_INFO"])
    if view is None:
        return _django(environ, start_response)
    translation.deactivate()  # or it would speak the language of this thread's last page
    close_old_connections()
    try:
        response = view(WSGIRequest(environ))
    finally:
        close_old_connections()
    start_response(f"{response.status_code} {response.reason_phrase}", list(response.items()))
    return [response.content]
