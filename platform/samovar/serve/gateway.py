"""What granian serves: it receives a request whole, and only then gives it one of the WSGI application's threads.

Under granian's own WSGI interface a thread waits for the body, and nothing limits that wait.
"""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import Any

import msgspec

from samovar import wsgi
from samovar.core.errors import SamovarError, error_body
from samovar.serve.uploads import Receive, Uploads
from samovar.settings.base import WEB_THREADS

logger = logging.getLogger("samovar.request")

Json = dict[str, Any]
Answer = tuple[int, list[tuple[str, str]], bytes]

_threads = ThreadPoolExecutor(WEB_THREADS, "web")
_uploads = Uploads()


async def application(scope: Json, receive: Receive, send: Callable[[Json], Awaitable[None]]) -> None:
    environ = _environ(scope)
    with _uploads.buffer() as body:
        try:
            if (length := _length(environ)) != 0:
                await _uploads.fill(body, receive, length)
        except SamovarError as error:
            status, headers, content = _refusal(error)
        else:
            environ["wsgi.input"] = BytesIO(body.getvalue())
            status, headers, content = await asyncio.get_running_loop().run_in_executor(_threads, _answer, environ)
    encoded = [(name.encode(), value.strip().encode("latin-1")) for name, value in headers]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    await send({"type": "http.response.body", "body": content})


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
        if b"_" not in name:  # or X_Forwarded_For would pass for the proxy's X-Forwarded-For
            key, text = name.decode().upper().replace("-", "_"), value.decode("latin-1")
            key = key if key in ("CONTENT_LENGTH", "CONTENT_TYPE") else f"HTTP_{key}"
            environ[key] = f"{environ[key]}{'; ' if key == 'HTTP_COOKIE' else ','}{text}" if key in environ else text
    return environ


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


def _refusal(error: SamovarError) -> Answer:
    logger.info("a request was refused: %s", error.code)
    headers = [("Content-Type", "application/json"), ("Connection", "close")]
    return error.status, headers, msgspec.json.encode(error_body(error))
