"""Server-sent events, within the limit on one message."""

from collections.abc import Iterator

from capabilities.upstreams.jsonrpc import MAX_MESSAGE_BYTES, TOO_LARGE, Fault


class EventParser:
    def __init__(self) -> None:
        self.last_id = b""
        self.retry_seconds = 1.0
        self.restart()

    def restart(self) -> None:
        """Forget the event that a broken stream left unfinished."""
        self._line, self._data = bytearray(), bytearray()
        self._id, self._kind = self.last_id, b"message"
        self._after_return = False

    def feed(self, chunk: bytes) -> Iterator[bytearray]:
        """The data of each message that this chunk completes."""
        pieces = (chunk.removeprefix(b"\n") if self._after_return else chunk).splitlines(keepends=True)
        self._after_return = chunk.endswith(b"\r")
        for piece in pieces:
            self._line += piece
            if len(self._line) + len(self._data) > MAX_MESSAGE_BYTES:
                raise Fault(TOO_LARGE)
            if not piece.endswith((b"\n", b"\r")):
                return
            line, self._line = self._line.rstrip(b"\r\n"), bytearray()
            if line:
                self._take(line)
                continue
            data, kind = self._data, self._kind
            self._data, self._kind, self.last_id = bytearray(), b"message", self._id
            if kind == b"message" and data and not data.isspace():
                yield data

    def _take(self, line: bytearray) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value + b"\n"
        elif name == b"event":
            self._kind = bytes(value) or b"message"
        elif name == b"id":
            self._id = bytes(value)
        elif name == b"retry" and value.isdigit() and len(value) < 8:
            self.retry_seconds = max(int(value) / 1000, 0.1)
