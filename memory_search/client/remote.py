"""The specification's client functions, for a remote whose JSON may be of any shape. Samovar's own is typed."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from msgspec import ValidationError, convert
from msgspec.structs import fields

from memory_search.client.protocol import Remote
from memory_search.events import ROLES, Role
from memory_search.results import SearchHit, SearchResult

Method = Literal["search", "status", "reindex", "setDbPath"]
Phase = Literal["ready", "indexing", "degraded", "error", "unknown"]

_OTHER_SPELLINGS: dict[str, Phase] = {
    **dict.fromkeys(("ready", "ok", "idle"), "ready"),
    **dict.fromkeys(("indexing", "building"), "indexing"),
    "degraded": "degraded",
    "error": "error",
}


class FailedSearch(SearchResult):
    error: str = ""
    error_code: str = ""


class StatusSummary(NamedTuple):
    phase: Phase
    message: str
    db_path: str | None
    default_db_path: str | None


def call_remote(remote: Remote, method: Method, args: Mapping[str, Any] | None = None) -> Any:
    """A refusal of the remote's reaches the caller as it is."""
    calls = {
        "search": lambda: remote.search(args or {}),
        "status": lambda: remote.status(),
        "reindex": lambda: remote.reindex(),
        "setDbPath": lambda: remote.set_db_path({"path": (args or {})["path"]}),
    }
    return calls[method]()


def role_of(hit: SearchHit) -> Role:
    name = (hit.role or hit.type).lower()
    return next((role for role in ROLES if name.startswith(role)), "other")


def normalize_search(payload: Any) -> SearchResult:
    if not isinstance(payload, dict):
        return FailedSearch(ok=False, error="The answer is not a search result.")
    if payload.get("ok") is False:
        return FailedSearch(ok=False, error=_failure(payload), error_code=_of(payload, "errorCode", ""))
    hits = [_hit(hit) for hit in _of(payload, "hits", []) if isinstance(hit, dict) and _of(hit, "sessionId", "")]
    return SearchResult(**_valid_fields(SearchResult, payload | {"hits": hits}))


def normalize_status(payload: Any) -> StatusSummary:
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
    return StatusSummary(phase, message, _of(payload, "dbPath", "") or None, _of(payload, "defaultDbPath", "") or None)


def _of(payload: Mapping[str, Any], key: str, default: Any) -> Any:
    """The value, if it is of the default's type."""
    value = payload.get(key)
    return value if type(value) is type(default) else default


def _failure(payload: Mapping[str, Any]) -> str:
    message = _of(payload, "message", "") or _of(payload, "error", "") or "The request failed."
    return f"{message} ({code})" if (code := _of(payload, "errorCode", "")) else message


def _valid_fields(kind: type[SearchResult | SearchHit], payload: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for field in fields(kind):
        with suppress(KeyError, ValidationError):
            values[field.name] = convert(payload[field.encode_name], field.type)
    return values


def _hit(payload: Mapping[str, Any]) -> SearchHit:
    hit = SearchHit(**_valid_fields(SearchHit, payload))
    hit.session_title, hit.snippet = hit.session_title or hit.session_id[:8], hit.snippet or hit.text
    hit.anchor_key = hit.anchor_key or ""
    hit.spans = [(span[0], span[1]) for span in _of(payload, "spans", []) if _is_span(span)]
    return hit


def _is_span(span: Any) -> bool:
    return isinstance(span, list | tuple) and [*map(type, span)] == [int, int] and 0 <= span[0] < span[1]
