"""Calling session search, here or on a server, and making sense of whatever comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from memory_search.fts.spans import Span

Method = Literal["search", "status", "reindex", "setDbPath"]
Phase = Literal["ready", "indexing", "degraded", "error", "unknown"]

_OTHER_SPELLINGS: dict[str, Phase] = {
    **dict.fromkeys(("ready", "ok", "idle"), "ready"),
    **dict.fromkeys(("indexing", "building"), "indexing"),
    "degraded": "degraded",
    "error": "error",
}


class Remote(Protocol):
    def search(self, args: Mapping[str, Any]) -> Any: ...
    def status(self) -> Any: ...
    def reindex(self) -> Any: ...
    def set_db_path(self, args: Mapping[str, Any]) -> Any: ...
    def sessions(self, args: Mapping[str, Any]) -> list[dict[str, Any]]: ...
    def transcript(self, reference: str, window: Mapping[str, int]) -> dict[str, Any]: ...
    def share(self, reference: str, audiences: list[str], repository: str) -> dict[str, Any]: ...
    def remove(self, reference: str) -> None: ...


@dataclass(frozen=True)
class Hit:
    session_id: str
    session_title: str = ""
    seq: int = 0
    type: str = ""
    role: str = ""
    time: int = 0
    anchor_key: str = ""
    text: str = ""
    snippet: str = ""
    spans: list[Span] = field(default_factory=list)
    match_count: int = 1
    text_truncated: bool = False
    tool: str = ""
    project: str = ""
    cwd: str = ""
    url: str = ""
    transcript_url: str = ""


@dataclass(frozen=True)
class SearchResult:
    hits: list[Hit] = field(default_factory=list)
    truncated: bool = False
    catching_up: bool = False
    coverage_since: int | None = None
    hint: str = ""
    error: str = ""
    error_code: str = ""

    @property
    def ok(self) -> bool:
        return not self.error


@dataclass(frozen=True)
class IndexStatus:
    phase: Phase
    message: str = ""
    db_path: str | None = None
    default_db_path: str | None = None
    #: The payload itself, for its counts.
    details: Mapping[str, Any] = field(default_factory=dict)


def call_remote(remote: Remote, method: Method, args: Mapping[str, Any] | None = None) -> Any:
    """A refusal of the remote's reaches the caller as it is."""
    calls = {
        "search": lambda: remote.search(args or {}),
        "status": lambda: remote.status(),
        "reindex": lambda: remote.reindex(),
        "setDbPath": lambda: remote.set_db_path({"path": (args or {})["path"]}),
    }
    return calls[method]()


def normalize_search(payload: Any) -> SearchResult:
    if not isinstance(payload, dict):
        return SearchResult(error="The answer is not a search result.")
    if payload.get("ok") is False:
        return SearchResult(error=_failure(payload), error_code=_of(payload, "errorCode", ""))
    hits = [_hit(hit) for hit in _of(payload, "hits", []) if isinstance(hit, dict) and _of(hit, "sessionId", "")]
    return SearchResult(
        hits,
        truncated=_of(payload, "truncated", False),
        catching_up=_of(payload, "catchingUp", False),
        coverage_since=_of(payload, "coverageSince", 0) or None,
        hint=_of(payload, "hint", ""),
    )


def normalize_status(payload: Any) -> IndexStatus:
    payload = payload if isinstance(payload, dict) else {}
    phase: Phase
    message = ""
    if payload.get("ok") is False:
        phase, message = "error", _failure(payload)
    elif payload.get("degraded") is True:
        phase = "degraded"
    elif payload.get("building") is True:
        phase = "indexing"
    elif isinstance(payload.get("ready"), bool):
        phase, message = ("ready", "") if payload["ready"] else ("indexing", "The index is being prepared.")
    else:
        phase = _OTHER_SPELLINGS.get((_of(payload, "phase", "") or _of(payload, "status", "")).lower(), "unknown")
    paths = (_of(payload, "dbPath", "") or None, _of(payload, "defaultDbPath", "") or None)
    return IndexStatus(phase, message, *paths, payload)


def _of(payload: Mapping[str, Any], key: str, default: Any) -> Any:
    """The value, if it is of the default's type."""
    value = payload.get(key)
    return value if type(value) is type(default) else default


def _failure(payload: Mapping[str, Any]) -> str:
    message = _of(payload, "message", "") or _of(payload, "error", "") or "The request failed."
    return f"{message} ({code})" if (code := _of(payload, "errorCode", "")) else message


def _hit(hit: Mapping[str, Any]) -> Hit:
    text = _of(hit, "text", "")
    return Hit(
        session_id=hit["sessionId"],
        session_title=_of(hit, "sessionTitle", "") or hit["sessionId"][:8],
        seq=_of(hit, "seq", 0),
        type=_of(hit, "type", ""),
        role=_of(hit, "role", ""),
        time=_of(hit, "time", 0),
        anchor_key=_of(hit, "anchorKey", ""),
        text=text,
        snippet=_of(hit, "snippet", "") or text,
        spans=[(span[0], span[1]) for span in _of(hit, "spans", []) if _is_span(span)],
        match_count=_of(hit, "matchCount", 1),
        text_truncated=_of(hit, "textTruncated", False),
        tool=_of(hit, "tool", ""),
        project=_of(hit, "project", ""),
        cwd=_of(hit, "cwd", ""),
        url=_of(hit, "url", ""),
        transcript_url=_of(hit, "transcriptUrl", ""),
    )


def _is_span(span: Any) -> bool:
    return isinstance(span, list | tuple) and [*map(type, span)] == [int, int] and 0 <= span[0] < span[1]
