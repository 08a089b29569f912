"""The request and the response of a view in ``settings.BARE_VIEWS``. Django's own would cost a fifth of a tool call."""

from typing import Any, NamedTuple

from django.http import HttpRequest


class BareRequest(HttpRequest):
    """Has a method, a host, headers and a body to ``read``, but no query, form or cookies."""

    def __init__(self, environ: dict[str, Any]) -> None:
        self.META = environ
        self.method = environ["REQUEST_METHOD"].upper()
        self.path = self.path_info = environ["PATH_INFO"]
        self.content_type = environ.get("CONTENT_TYPE", "").partition(";")[0].strip().lower()

    def read(self, *args: Any, **kwargs: Any) -> bytes:
        return bytes(self.META["wsgi.input"].read(int(self.META["CONTENT_LENGTH"])))

    def _get_scheme(self) -> str:
        return str(self.META["wsgi.url_scheme"])


class BareResponse(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes
