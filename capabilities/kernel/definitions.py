"""What a capability is, what its executor is given, and what a call returns."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from capabilities.kernel import documents, names
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import DefinitionError, ErrorCode, Refusal
from capabilities.kernel.schemas import Schema

if TYPE_CHECKING:
    from samovar.core.identity import Caller

DEFAULT_TIMEOUT = 30.0


class Behavior(StrEnum):
    READ_ONLY = "READ_ONLY"
    WRITE = "WRITE"


class Kind(StrEnum):
    """Our own capabilities are tools. An upstream may offer the rest."""

    TOOL = "tool"
    PROMPT = "prompt"
    RESOURCE = "resource"
    TEMPLATE = "template"
    LINKS = "links"  # The resources that it does not list.
    INSTRUCTIONS = "instructions"
    FEATURE = "feature"  # A part of the protocol that is not passed on.


class Risk(StrEnum):
    LOW = "LOW"
    MEDIUM = "MEDIUM"
    HIGH = "HIGH"  # Each call waits for a person's approval.


@dataclass(frozen=True, slots=True)
class Channel:
    """The way back to the client during a call. A door leaves out what its client or its transport cannot do."""

    #: Takes the params of a progress notification, without their token.
    on_progress: Callable[[Json], None] | None = None
    #: Takes the params of ``elicitation/create``, waits for the person, and gives their answer.
    on_elicitation: Callable[[Json], Json] | None = None
    is_cancelled: Callable[[], bool] = lambda: False


NO_CHANNEL = Channel()


@dataclass(slots=True)
class Call:
    """What an executor may know besides its arguments."""

    caller: "Caller"
    request_id: str
    now: datetime
    channel: Channel = Channel()


@dataclass(frozen=True)
class Content:
    """An executor's answer that brings its own blocks of text or media."""

    blocks: list[Json]
    data: Json | None = None

    def with_note(self, note: str) -> "Content":
        blocks = self.blocks or ([{"type": "text", "text": documents.dumps(self.data)}] if self.data else [])
        return Content([*blocks, {"type": "text", "text": note}], self.data)


class Failure(Refusal):
    """A tool's own error result, which a client gets whole."""

    def __init__(self, message: str, content: Content) -> None:
        super().__init__(message, ErrorCode.EXECUTION_FAILED)
        self.content = content


@dataclass(frozen=True, eq=False, kw_only=True)
class Definition:
    code: str
    description: str
    input: Schema
    output: Schema | None
    executor: Callable[[Call, Json], Any]
    version: str = "1.0.0"
    behavior: Behavior = Behavior.READ_ONLY
    risk: Risk = Risk.LOW
    # Seconds. None is for an executor that never waits: it runs in the request's own thread.
    timeout: float | None = DEFAULT_TIMEOUT
    # Who it exists for. Empty `tenants` or `orgs` mean any.
    tenants: frozenset[str] = frozenset()
    orgs: frozenset[str] = frozenset()
    scopes: frozenset[str] = frozenset()
    bound: bool = False
    restricted: bool = False
    # The name of the server that it comes from, unless it is our own.
    upstream: str = ""
    kind: Kind = Kind.TOOL
    # That server's name for a prompt, or its URI for a resource.
    remote_name: str = ""
    # What it says of a tool: a title, and whether it is destructive or idempotent. Of the rest, the entry in its list.
    hints: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.upstream:
            names.tool_name(self.code)
        if not re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", self.version):
            raise DefinitionError(f"{self.code}: a version is three numbers, as in 1.0.0.")
        if not self.description.strip():
            raise DefinitionError(f"{self.code} needs a description: give it a docstring.")

    @cached_property
    def portable_name(self) -> str:
        return names.portable_name(self.code)

    def name_for(self, caller: "Caller") -> str:
        return self.portable_name if caller.portable_names else self.code

    def exists_in(self, tenant: str) -> bool:
        return not self.tenants or tenant in self.tenants

    @cached_property
    def selectors(self) -> tuple[str, ...]:
        return names.selectors(self.code)

    @property
    def summary(self) -> str:
        return textwrap.shorten(self.description.strip().partition("\n")[0], 100, placeholder="…")

    def as_json(self) -> Json:
        return {
            "code": self.code,
            "portableName": self.portable_name,
            "version": self.version,
            "description": self.description,
            "behavior": self.behavior,
            "riskLevel": self.risk,
            "upstream": self.upstream,
            "inputSchema": self.input.document,
            "outputSchema": self.output.document if self.output else None,
        }

    @cached_property
    def digest(self) -> str:
        """Changes with anything that a client is shown."""
        schemas = [self.input.document, self.output and self.output.document]
        shown = [self.code, self.version, self.description, self.behavior, self.risk, self.hints, schemas]
        return documents.digest(shown)


class Result(msgspec.Struct, rename="camel"):
    request_id: str
    capability_code: str
    status: Literal["SUCCESS", "ERROR", "PENDING_APPROVAL"] = "SUCCESS"
    data: Json | None = None
    content: list[Json] | None = None
    error_code: ErrorCode | None = None
    message: str = ""
    duration_ms: float = 0
    approval_id: str | None = None
    retry_after: int | None = None

    @property
    def ok(self) -> bool:
        return self.status == "SUCCESS"

    def as_json(self) -> Json:
        return msgspec.to_builtins(self)
