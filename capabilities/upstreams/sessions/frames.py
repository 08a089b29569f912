"""What passes over the private socket. A connection carries one request at a time, and closing it cancels that."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from django.conf import settings

from capabilities.kernel.documents import Json
from capabilities.upstreams.target import Target

LENGTH = struct.Struct("!I")
_LONGEST_ADDRESS = 100


class Request(msgspec.Struct, tag=True):
    target: Target
    caller: str
    method: str
    params: Json
    wants_progress: bool
    can_elicit: bool


class End(msgspec.Struct, tag=True):
    """Close sessions. None means those of any upstream, or of any account."""

    upstream_id: int | None
    account: str | None


class Progress(msgspec.Struct, tag=True):
    params: Json


class Question(msgspec.Struct, tag=True):
    params: Json


class Answer(msgspec.Struct, tag=True):
    result: Json


class Failure(msgspec.Struct):
    #: The name of a subclass of ``Fault``.
    kind: str
    text: str
    error: Json | None = None


class Reply(msgspec.Struct, tag=True):
    result: msgspec.Raw = msgspec.Raw(b"{}")
    failure: Failure | None = None
    #: Names the session, if there is one and it lives on.
    session: str = ""
    #: Why the session before it ended, if that is known.
    earlier_ending: str = ""


from_caller = msgspec.json.Decoder(Request | End | Answer)
to_caller = msgspec.json.Decoder(Progress | Question | Reply)


def pack(frame: msgspec.Struct) -> bytes:
    body = msgspec.json.encode(frame)
    return LENGTH.pack(len(body)) + body


def folder() -> Path:
    return settings.HOME / "run"


@contextmanager
def address() -> Iterator[str]:
    """A socket's path must be short. A home's need not be, so a long one is reached through a descriptor."""
    path = folder() / "upstreams.sock"
    if len(bytes(path)) <= _LONGEST_ADDRESS:
        yield str(path)
        return
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{path.name}"
    finally:
        os.close(descriptor)
