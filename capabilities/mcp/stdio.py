"""The stdio transport: one message a line, as the caller of one token."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from django.db import close_old_connections

from capabilities.kernel.documents import MAX_BYTES
from capabilities.mcp import messages
from capabilities.mcp.dispatcher import authenticate, dispatch
from samovar.core.identity import caller_for_token

PARALLEL_CALLS = 8


def serve(secret: str, source: IO[bytes], sink: IO[bytes]) -> None:
    """Answer until the input ends. The token is checked anew for each request."""
    writing = threading.Lock()
    room = threading.Semaphore(PARALLEL_CALLS)

    def send(reply: messages.Reply) -> None:
        with writing:
            sink.write(reply.body + b"\n")
            sink.flush()

    def answer(request: messages.Request) -> None:
        try:
            send(dispatch(request, authenticate(caller_for_token, secret)))
        except messages.ProtocolError as error:
            send(error.reply(request.id))
        finally:
            close_old_connections()
            room.release()

    with ThreadPoolExecutor(PARALLEL_CALLS) as pool:
        while line := _read_line(source):
            if line.isspace():
                continue
            try:
                request = messages.parse(line)
            except messages.ProtocolError as error:
                send(error.reply())
                continue
            if request.id is None:
                continue
            room.acquire()
            if request.method == "tools/call":
                pool.submit(answer, request)
            else:
                answer(request)


def _read_line(source: IO[bytes]) -> bytes:
    """Of a line past the limit, just enough to be refused. The rest is read and dropped."""
    line = rest = source.readline(MAX_BYTES + 1)
    while rest and not rest.endswith(b"\n"):
        rest = source.readline(MAX_BYTES)
    return line
