"""DeepSeek Harness, formats 0 to 4. The text of an event is exactly what dsh's own search extracts."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from memory_search.events import CONTEXT, LAST_SEQ, NAME_CHARACTERS, SUMMARY, USER, Event, Tool, one_line
from memory_search.readers.base import CorruptRecord, Reader, Record, UnreadableLog, dig, join_text, objects, string

NEWEST_FORMAT = 4
_STREAMED = ("assistant/chunk", "text-chunks", "reasoning-chunks", "tool-call-chunks")
#: The types of the conversation, and the families of types that are all bookkeeping.
_KNOWN = {
    *("user/message", "assistant/message", "assistant/attempt", "system/message", "developer/message", "todo/write"),
    *("tool/call", "tool/result", "tool/ptc-dispatch", "tool/ptc-dispatch-start"),
    *("tool/code-dispatch", "tool/code-dispatch-start"),
    *("agent", "agent-preset", "approval", "command", "compaction", "deliverables", "feedback", "goal", "hook"),
    *("image", "job", "llm", "model", "permission", "plan", "request", "sandbox", "schedule", "session", "step"),
    *("session-log-deepseek", "subagent", "subagent-name", "team", "tool-workflow", "turn", "web"),
    *("working-directory", "workspace"),
}


def content_text(content: Any) -> str:
    parts = []
    for block in objects(content):
        match block.get("type"):
            case "text":
                parts.append(block.get("text"))
            case "tool-call":
                parts += [block.get("name"), block.get("arguments")]
            case "tool-result":
                parts.append(content_text(block.get("content")))
    return join_text(parts)


def extract_session_event_text(event: Record) -> str:
    data = event.get("data")
    match event.get("type"):
        case "user/message":
            return content_text(dig(data, "content"))
        case "assistant/message":
            return content_text(dig(data, "message", "content"))
        case "tool/call":
            return join_text([dig(data, "name"), dig(data, "arguments")])
        case "tool/result":
            error = dig(data, "error")
            return join_text([content_text(dig(data, "message", "content")), dig(error, "name"), dig(error, "code")])
        case "todo/write":
            return join_text(todo.get(key) for todo in objects(dig(data, "todos")) for key in ("status", "content"))
        case "turn/end":
            kind = dig(data, "reason", "kind")
            if kind == "error":
                return join_text([kind, dig(data, "reason", "error", "message")])
            return kind if kind in ("aborted", "max-tokens", "interrupted") else ""
    return ""


def anchor_key_for(event: Record) -> str | None:
    data = event.get("data")
    match event.get("type"):
        case "user/message":
            prefix, key = "13:input-message", dig(data, "id")
        case "assistant/message":
            turn, step = dig(data, "turn"), dig(data, "step")
            prefix, key = "14:assistant-step", None if turn is None or step is None else f"{turn}:{step}"
        case "tool/call":
            prefix, key = "9:tool-call", dig(data, "callId")
        case "tool/result":
            prefix, key = "9:tool-call", dig(data, "message", "source", "callId")
        case _:
            return None
    return None if key is None else f"{prefix}{key}"[:NAME_CHARACTERS]


class DshReader(Reader, tag="dsh"):
    tool: ClassVar[Tool] = "dsh"

    #: The events in the model's context, in its order.
    surface: list[int] = []

    @classmethod
    def default_folder(cls) -> Path:
        return Path(os.environ.get("DSH_HOME") or "~/.dsh", "sessions").expanduser()

    @classmethod
    def recognise(cls, record: Record, path: Path) -> Self | None:
        if record.get("type") == "session" and "version" in record and string(record.get("id")):
            if record["version"] not in range(NEWEST_FORMAT + 1):
                version = one_line(repr(record["version"]), 20)
                raise UnreadableLog(f"dsh format {version} is not supported; formats 0 to {NEWEST_FORMAT} are")
            return cls(id=record["id"])
        if record.keys() >= {"type", "seq", "time", "data"}:  # the header is damaged
            return cls(id=path.parent.name)
        return None

    @classmethod
    def resume_command(cls, session_id: str, parent: str) -> list[str]:
        return ["dsh", "--profile", "tui", "--resume", session_id]

    def read(self, record: Record) -> Sequence[Event]:
        kind, seq = record.get("type"), record.get("seq")
        if kind == "session":
            self.facts.cwd, self.facts.parent = string(record.get("cwd")), string(record.get("parentSession"))
            self.facts.part_of = self.facts.parent if record.get("origin") == "subagent" else ""
            self.note_time(record.get("createdAt"))
            return ()
        if kind in _STREAMED:
            return ()
        if not isinstance(kind, str) or not isinstance(seq, int) or not self.seq < seq <= LAST_SEQ:
            raise CorruptRecord("an event has no type, or its seq is missing or out of order")
        self.seq = seq
        self.note_time(record.get("time"))
        if kind == "session/title":
            self.facts.title = one_line(string(dig(record, "data", "title")))
        elif kind not in _KNOWN and kind.partition("/")[0] not in _KNOWN and not record.get("ignorable"):
            self.skip_unknown(kind)
        event = Event(seq, kind, self.time, extract_session_event_text(record), anchor_key_for(record))
        if kind == USER and (source := dig(record, "data", "source", "kind")) not in (None, "user"):
            compacted = source == "compact-checkpoint" or dig(record, "data", "source", "plugin") == "compact"
            event.type = SUMMARY if compacted else CONTEXT
        if operation := record.get("surfaceOp"):
            self._place(seq, operation)
        else:
            event.surface = "log-only"
        return (event,)

    def _place(self, seq: int, operation: Any) -> None:
        if dig(operation, "op") != "replace":
            self.surface.append(seq)
            return
        try:
            start = self.surface.index(operation.get("startSeq", operation.get("start")))
            end = self.surface.index(operation.get("endSeq", operation.get("end")), start)
        except ValueError:
            self.surface.append(seq)
            raise CorruptRecord("a compaction replaces events that are not in the log") from None
        self.shadowed += self.surface[start : end + 1]
        self.surface[start : end + 1] = [seq]
