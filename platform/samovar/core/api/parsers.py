from collections.abc import Mapping
from typing import IO, Any

import msgspec
from rest_framework.exceptions import ParseError
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser

from samovar.core.web.bodies import read_body

BODY_LIMIT = 2**20


class BoundedJSONParser(BaseParser):
    """Strict JSON of at most 1 MiB, or of the view's ``body_limit``."""

    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        context = parser_context or {}
        body = read_body(context["request"]._request, getattr(context["view"], "body_limit", BODY_LIMIT))
        try:
            return msgspec.json.decode(body)
        except (ValueError, RecursionError):
            raise ParseError("The body is not valid JSON, or is nested too deeply.") from None


class ChunkedNegotiation(DefaultContentNegotiation):
    """DRF takes a body without a length for none, and a chunked PATCH would change nothing and say 200."""

    def select_renderer(self, request: Any, renderers: Any, format_suffix: str | None = None) -> Any:
        if "HTTP_TRANSFER_ENCODING" in request.META:
            request._stream = request._request
        return super().select_renderer(request, renderers, format_suffix)
