"""Codex rollouts: paginated, plain, and the early ones without an envelope."""

import os
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

from memory_search.events import (
    ASSISTANT,
    LAST_SEQ,
    SUMMARY,
    TOOL_CALL,
    TOOL_RESULT,
    TURN_END,
    USER,
    Event,
    Tool,
    one_line,
)
from memory_search.readers.base import (
    CorruptRecord,
    Reader,
    Record,
    argument_text,
    dig,
    join_text,
    objects,
    stem_of,
    string,
)
from memory_search.readers.lines import parse
from samovar.core.remotes import remote_key

_FILE_NAME = re.compile(r"rollout-[\dT-]{19}-(?P<thread>[^_]+)(?P<rollout>_.+)?")
_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f-]{21}")
_INJECTED = (
    *("<environment_context>", "<user_instructions>", "# AGENTS.md instructions"),
    *("<subagent_notification>", "<turn_aborted>", "<skill>", "<samovar_context>"),
)
#: A message of nothing but these uses up a seq.
_CONTEXT = re.compile(
    r"\s*(?:</?image(?: name=[^>]{0,200})?>\s*\Z|<(goal_context|codex_internal_context|startup_context|ide_selection"
    r"|recommended_plugins|(?:apps|skills|plugins|environments|model)_instructions|current_time_reminder|heartbeat"
    r"|context_window_reminder|image_resize_notice|agent_message_board_notification|hook_prompt)(?: [^>]{0,400})?>"
    r".*?</\1>)",
    re.DOTALL,
)
_IDE_PREAMBLE = ("# Context from my IDE setup", "# Files mentioned by the user")
_REQUEST = "## My request for Codex:"
_SHELL_COMMAND = "<user_shell_command>"
#: Bookkeeping, and the items that hold nothing that was said.
_IGNORED = (
    *("turn_context", "world_state", "token_usage_record", "retained_context", "inter_agent_communication_metadata"),
    *("reasoning", "compaction", "compaction_summary", "context_compaction", "ghost_snapshot"),
    *("message", "agent_message", "tool_search_output", "image_generation_call"),
)
_METERING = re.compile(
    r"(?:(?:Chunk ID: \w+|Wall time: .{1,30}|Original token count: \d+|(Process .{1,50}))\n){1,4}Output:\s*"
)
_SUMMARY_PREFACE = "Another language model started to solve this problem"


class CodexReader(Reader, tag="codex"):
    tool: ClassVar[Tool] = "codex"

    introduced: bool = False
    name: str = ""
    turn: str = ""
    turn_events: int = 0
    #: A fork opens with a copy of its parent's history, which is found in the parent.
    inherited: bool = False
    own_from: int | None = None
    summarised: bool = False
    failed: bool = False

    @classmethod
    def default_folder(cls) -> Path:
        return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()

    @classmethod
    def recognise(cls, record: Record, path: Path) -> Self | None:
        named = _FILE_NAME.fullmatch(stem_of(path))
        if record.get("type") in ("session_meta", "response_item", "event_msg", "turn_context") and "payload" in record:
            thread = string(dig(record, "payload", "id")) if record["type"] == "session_meta" else ""
        elif "type" not in record and record.keys() >= {"id", "timestamp"} and (named or "instructions" in record):
            thread = string(record["id"])
        else:
            return None
        thread = thread or (named["thread"] if named else stem_of(path))
        if named and named["rollout"]:  # a reverted thread goes on in a further file
            reader = cls(id=thread + named["rollout"])
            reader.facts.parent = reader.facts.part_of = thread
            return reader
        return cls(id=thread)

    @classmethod
    def resume_command(cls, session_id: str, parent: str) -> list[str]:
        return ["codex", "resume", session_id.partition("_")[0]]

    def title(self, path: Path) -> str:
        home = next((p.parent for p in path.parents if p.name in ("sessions", "archived_sessions")), None)
        return self.name or (home and one_line(_own_words(_thread_name(home, self.id)))) or self.facts.title

    def read(self, record: Record) -> Sequence[Event]:
        kind, payload = record.get("type"), record.get("payload", record)
        if not isinstance(payload, dict):
            raise CorruptRecord("a record's payload is not an object")
        self.note_time(record.get("timestamp"))
        if kind == "session_meta" or (kind is None and "id" in record):
            if not self.introduced:
                self._introduce(payload)
            return ()
        if kind == "turn_context" or payload.get("type") == "task_started":
            self._start_turn(string(payload.get("turn_id")))
        if self.own_from is not None and isinstance(ordinal := record.get("ordinal"), int):
            self.inherited = ordinal < self.own_from
        if self.inherited:
            return ()
        if kind == "event_msg":
            return self._notice(payload)
        if kind == "compacted":
            repeated, self.summarised = self.summarised, False
            summary = string(payload.get("message"))
            summary = summary.partition("\n")[2] if summary.startswith(_SUMMARY_PREFACE) else summary
            return () if repeated else self._one(SUMMARY, summary)
        if dig(record, "metadata", "compaction_output") and payload.get("type") == "message":
            self.summarised = True
            return self._one(SUMMARY, _blocks(payload.get("content")))
        if kind == "response_item" or (payload is record and "record_type" not in record):
            return self._item(payload)
        if kind not in _IGNORED and record.get("record_type") != "state":
            self.skip_unknown(kind)
        return ()

    def _introduce(self, meta: Record) -> None:
        self.introduced = True
        facts = self.facts
        facts.cwd, facts.branch = string(meta.get("cwd")), string(dig(meta, "git", "branch"))
        facts.remotes = list(filter(None, [remote_key(string(dig(meta, "git", "repository_url")))]))
        spawner = dig(meta, "source", "subagent", "thread_spawn", "parent_thread_id")
        spawner = string(meta.get("parent_thread_id") or spawner)
        facts.parent = spawner or string(meta.get("forked_from_id")) or facts.parent
        facts.part_of = facts.part_of or spawner
        if isinstance(start := meta.get("subagent_history_start_ordinal"), int) and 0 <= start <= LAST_SEQ:
            self.own_from = start

    def _start_turn(self, turn: str) -> None:
        if turn and turn != self.turn:
            self.turn, self.turn_events, self.failed = turn[:64], 0, False
            # These ids begin with their time, so a turn that is older than the thread is its parent's.
            if self.facts.parent and _TIME_ORDERED_ID.fullmatch(turn) and _TIME_ORDERED_ID.fullmatch(self.id):
                self.inherited = turn[:13] < self.id[:13]

    def _notice(self, payload: Record) -> Sequence[Event]:
        """Most of these mirror an item for display."""
        match payload.get("type"):
            case "thread_name_updated":
                self.name = one_line(string(payload.get("thread_name")))
            case "turn_aborted":
                return self._one(TURN_END, "aborted")
            case "error":
                self.failed = True
                return self._one(TURN_END, join_text(["error", payload.get("message")]))
            case "task_complete" if payload.get("error") and not self.failed:
                return self._one(TURN_END, join_text(["error", dig(payload, "error", "message")]))
        return ()

    def _item(self, item: Record) -> Sequence[Event]:
        call = f"9:tool-call{item['call_id']}" if item.get("call_id") else None
        match kind := item.get("type"):
            case "message" if item.get("role") == "user":
                return self._prompt(_typed(item))
            case "message" | "agent_message" if item.get("role", "assistant") == "assistant":
                step = f"14:assistant-step{self.turn}:{self.seq + 1}"
                return self._one(ASSISTANT, _blocks(item.get("content")), step)
            case "function_call" | "tool_search_call":
                arguments = argument_text(_unpacked(item.get("arguments")))
                return self._one(TOOL_CALL, join_text([item.get("name", "tool_search"), arguments]), call)
            case "custom_tool_call":
                return self._one(TOOL_CALL, join_text([item.get("name"), item.get("input")]), call)
            case "local_shell_call" | "web_search_call":
                action = item.get("action")
                command = dig(action, "command")
                command = " ".join(map(str, command)) if isinstance(command, list) else command
                asked = command or dig(action, "queries") or dig(action, "query") or dig(action, "url")
                return self._one(TOOL_CALL, join_text([kind.removesuffix("_call"), argument_text(asked)]), call)
            case "function_call_output" | "custom_tool_call_output":
                output = item.get("output")
                if isinstance(output, str) and output.startswith('{"output"'):
                    output = dig(_unpacked(output), "output") or output
                return self._one(TOOL_RESULT, _without_metering(_blocks(output)), call)
        if kind not in _IGNORED:
            self.skip_unknown(kind)
        return ()

    def _prompt(self, blocks: list[str]) -> Sequence[Event]:
        events = self._one(USER, join_text(blocks), f"13:input-message{self.seq + 1}")
        for event in events:
            event.text = join_text(map(_own_words, blocks))
            if event.text.startswith(_SHELL_COMMAND):
                event.type = TOOL_RESULT
            else:
                self.facts.title = self.facts.title or one_line(event.text)
        return events

    def _one(self, kind: str, text: str, anchor_key: str | None = None) -> Sequence[Event]:
        if not text:
            return ()
        self.turn_events += 1
        origin = f"{self.turn}:{self.turn_events}" if self.turn and len(self.turn) >= 32 else None
        return (self.event(kind, text, anchor_key, origin),)


def _blocks(content: Any) -> str:
    blocks = content if isinstance(content, list) else [content]
    return join_text([dig(block, "text") or dig(block, "content") or block for block in blocks])


def _without_metering(output: str) -> str:
    """Codex opens each command's output with the same few lines. Only a failure's exit code is worth finding."""
    if not (opening := _METERING.match(output)):
        return output
    return join_text([opening[1] != "Process exited with code 0" and opening[1], output[opening.end() :]])


def _typed(message: Record) -> list[str]:
    content = message.get("content")
    texts = [content] if isinstance(content, str) else [string(block.get("text")) for block in objects(content)]
    kinds = dig(message, "internal_chat_message_metadata_passthrough", "content_item_kinds")
    if isinstance(kinds, list) and len(kinds) == len(texts):
        texts = [text for text, kind in zip(texts, kinds, strict=True) if kind in ("user.text", "unknown")]
    return [text for text in texts if not text.lstrip().startswith(_INJECTED)]


def _own_words(text: str) -> str:
    """Without the context that Codex puts before them, and an IDE's account of its tabs and selection."""
    position = 0
    while wrapper := _CONTEXT.match(text, position):
        position = wrapper.end()
    text = text[position:]
    if text.lstrip().startswith(_IDE_PREAMBLE):
        _, found, request = text.partition(_REQUEST)
        return request if found else text
    return text


def _unpacked(value: Any) -> Any:
    """A model's arguments are meant to be JSON, and sometimes are not."""
    try:
        return parse(value.encode()) if isinstance(value, str) else value
    except CorruptRecord:
        return value


def _thread_name(home: Path, thread: str) -> str:
    index = home / "session_index.jsonl"
    with suppress(OSError):
        if name := _indexed_names(index, index.stat().st_mtime_ns).get(thread):
            return name
    for state in sorted(home.glob("state_*.sqlite"), key=lambda file: (len(file.name), file.name))[-1:]:
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{state.as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            row = dict(database.execute("SELECT * FROM threads WHERE id = ?", [thread]).fetchone() or {})
            return string(row.get("name") or row.get("title"))
    return ""


@lru_cache(maxsize=4)
def _indexed_names(index: Path, modified: int) -> dict[str, str]:
    names = {}
    with index.open("rb") as lines:
        for line in lines:
            with suppress(CorruptRecord):
                entry = parse(line)
                names[string(entry.get("id"))] = string(entry.get("thread_name"))
    return names
