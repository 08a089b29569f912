"""An upstream's messages, and the ways in which it can fail. A result stays the bytes that it came as."""

import json
from typing import TypeVar

import msgspec

from capabilities.kernel.documents import Json

T = TypeVar("T")

MAX_MESSAGE_BYTES = 64 * 2**20
TOO_LARGE = f"sent a message larger than the limit of {MAX_MESSAGE_BYTES // 2**20} MiB"
GARBAGE = "sent something that is not MCP"
BROKE_OFF = "broke off without an answer"

MODERN = "2026-07-28"
PREFIX = "io.modelcontextprotocol/"
METHOD_NOT_FOUND, INVALID_PARAMS, HEADER_MISMATCH, UNSUPPORTED_VERSION = -32601, -32602, -32020, -32022


class Fault(Exception):
    """Its text is ours, and completes "The upstream NAME ..."."""


class Overdue(Fault):
    """The upstream may still be at work."""


class Undelivered(Fault):
    """It is certain that the upstream did nothing."""


class Unauthorized(Undelivered):
    """HTTP 401."""


class Forgotten(Undelivered):
    """The upstream no longer knows the session."""


class NotReady(Undelivered):
    """The session did not open in time."""


class ErrorAnswer(Fault):
    def __init__(self, error: Json) -> None:
        super().__init__("refused a request")
        self.error = error


class Error(msgspec.Struct):
    code: int
    message: str = ""
    data: object = msgspec.UNSET


class Message(msgspec.Struct):
    jsonrpc: str
    id: int | str | None = None
    method: str = ""
    params: Json | None = None
    result: msgspec.Raw = msgspec.Raw()
    error: Error | None = None


def request(method: str, params: Json, request_id: int | None = None) -> Json:
    """Without an id, it is a notification."""
    return {"jsonrpc": "2.0", **({} if request_id is None else {"id": request_id}), "method": method, "params": params}


def decode(text: bytes | bytearray | msgspec.Raw, shape: type[T]) -> T:
    try:
        try:
            return msgspec.json.decode(text, type=shape)
        except msgspec.ValidationError:
            raise
        except ValueError:
            # Python writes NaN, and JavaScript the half of an emoji that it has cut. Neither spoils the rest.
            lenient = json.loads(bytes(text), parse_constant=lambda name: None)
            return msgspec.json.decode(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"), type=shape)
    except (ValueError, RecursionError):
        raise Fault(GARBAGE) from None
