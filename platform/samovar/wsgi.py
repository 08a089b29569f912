"""The web application: Django's, with a short cut for the views of ``settings.BARE_VIEWS``."""

import os
import threading
from collections.abc import Callable, Iterable
from http.client import responses
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections
from django.utils import translation
from django.utils.module_loading import import_string

from samovar.core.web.bare import BareRequest

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "samovar.settings")

_django = get_wsgi_application()
_bare_views = {path: import_string(view) for path, view in settings.BARE_VIEWS.items()}
_thread = threading.local()


def application(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
    """Middleware and URL resolving would cost a tool call more than the call itself."""
    view = _bare_views.get(environ["PATH_INFO"])
    if view is None:
        _thread.served_a_page = True
        return _django(environ, start_response)
    if vars(_thread).pop("served_a_page", False):
        translation.deactivate()  # or it would speak that page's language
    try:
        status, headers, body = view(BareRequest(environ))
    finally:
        close_old_connections()
    start_response(f"{status} {responses[status]}", list(headers.items()))
    return [body]
