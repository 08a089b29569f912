"""What granian serves: it receives a request whole, and only then gives it one of the WSGI application's threads.

Under granian's own WSGI interface a thread waits for the body, and nothing limits that wait.
"""

import asyncio
import logging
import sys
from functools import lru_cache
from io import BytesIO
from typing import Any

import msgspec
from django.db import close_old_connections

from samovar import wsgi
from samovar.core.errors import SamovarError, error_body
from samovar.core.web.streams import STREAM, Poll
from samovar.serve.streams import ResponseStream, Send, start_message
from samovar.serve.threads import Threads
from samovar.serve.uploads import Receive, Uploads
from samovar.settings.base import WEB_THREADS

logger = logging.getLogger("samovar.request")

Json = dict[str, Any]
Answer = tuple[int, list[tuple[str, str]], bytes]

_threads = Threads(WEB_THREADS, "web")
_uploads = Uploads()


async def application(scope: Json, receive: Receive, send: Send) -> None:
    environ = _environ(scope)
    stream = environ[STREAM] = ResponseStream(asyncio.get_running_loop(), receive, send)
    try:
        with _uploads.buffer() as body:
            try:
                if (length := _length(environ)) != 0:
                    await _uploads.fill(body, receive, length)
            except SamovarError as error:
                status, headers, content = _refusal(error)
            else:
                with BytesIO(body.getvalue()) as environ["wsgi.input"]:
                    status, headers, content = await _threads.run(_answer, environ)
        if stream.is_open:
            await stream.finish(content, lambda poll: _threads.run(_next_part, poll))
        else:
            await send(start_message(status, headers))
            await send({"type": "http.response.body", "body": content})
    finally:
        stream.close()


def _environ(scope: Json) -> Json:
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": scope["path"].encode().decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "REMOTE_ADDR": scope["client"][0],
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.errors": sys.stderr,
    }
    for name, value in scope["headers"]:
        if key := _key(name):
            text = value.decode("latin-1")
            environ[key] = f"{environ[key]}{'; ' if key == 'HTTP_COOKIE' else ','}{text}" if key in environ else text
    return environ


@lru_cache(maxsize=128)
def _key(header: bytes) -> str:
    if b"_" in header:  # or X_Forwarded_For would pass for the proxy's X-Forwarded-For
        return ""
    key = header.decode().upper().replace("-", "_")
    return key if key in ("CONTENT_LENGTH", "CONTENT_TYPE") else f"HTTP_{key}"


def _length(environ: Json) -> int | None:
    if "HTTP_TRANSFER_ENCODING" in environ:
        environ.pop("CONTENT_LENGTH", None)
        return None
    declared = environ.get("CONTENT_LENGTH", "")
    return int(declared) if declared.isdecimal() else 0


def _answer(environ: Json) -> Answer:
    started: list[Any] = []
    response = wsgi.application(environ, lambda *status_and_headers: started.extend(status_and_headers))
    try:
        content = b"".join(response)
    finally:
        if hasattr(response, "close"):
            response.close()
    return int(started[0][:3]), started[1], content


def _next_part(poll: Poll) -> bytes | None:
    try:
        return poll()
    finally:
        close_old_connections()


def _refusal(error: SamovarError) -> Answer:
    logger.info("a request was refused: %s", error.code)
    headers = [("Content-Type", "application/json"), ("Connection", "close")]
    return error.status, headers, msgspec.json.encode(error_body(error))
