"""Reading a request's body, up to a limit."""

from django.http import HttpRequest

from samovar.core.errors import TooLarge


def read_body(request: HttpRequest, limit: int) -> bytes:
    declared = request.META.get("CONTENT_LENGTH", "")
    too_large = TooLarge("body_too_large", f"The body is larger than the limit of {limit:,} bytes.")
    if str(declared).isdecimal():
        if int(declared) > limit:
            raise too_large
        return request.read()
    # A chunked body has no length, and Django then reads it as empty.
    body = request.META["wsgi.input"].read(limit + 1) if "HTTP_TRANSFER_ENCODING" in request.META else b""
    if len(body) > limit:
        raise too_large
    return body
