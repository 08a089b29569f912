"""opencode sessions. A row is updated in place, so it becomes an event only once it is finished."""

import os
import re
import time
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar, Self

from memory_search.events import ASSISTANT, SUMMARY, TOOL_CALL, TOOL_RESULT, TURN_END, USER, Event, Tool, one_line
from memory_search.readers.base import CorruptRecord, Record, argument_text, dig, join_text, string
from memory_search.readers.opencode_storage import DatabaseSession, FileSession, Message
from memory_search.readers.revised import RevisedReader, digest, whole_output

_IGNORED_ROLES = ("system", "synthetic", "agent-switched", "model-switched")
_IGNORED_PARTS = (
    *("reasoning", "step-start", "step-finish", "snapshot", "patch", "file", "agent", "retry", "compaction"),
    "source-url",
)
_PLACEHOLDER_TITLE = re.compile(r"(?:New|Child) session - \d{4}-\d\d-\d\dT[\d:.]+Z")
#: Text that was still being streamed this long ago will get no more.
_ABANDONED_MS = 86_400_000
_SAVED = "tool-output"


class OpencodeReader(RevisedReader, tag="opencode"):
    tool: ClassVar[Tool] = "opencode"

    prompt: str = ""
    #: When the session last changed. An upgrade leaves an older copy of it behind, which must not rename it.
    updated: int = 0

    @classmethod
    def default_folder(cls) -> Path:
        return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "opencode").expanduser()

    @classmethod
    def recognise(cls, record: Record, path: Path) -> Self | None:
        return None  # none of its logs is made of lines

    @classmethod
    def resume_command(cls, session_id: str, parent: str) -> list[str]:
        return ["opencode", "--session", parent or session_id]

    def title(self, path: Path) -> str:
        return self.facts.title or self.prompt

    def describe(self, session: Record) -> None:
        updated = dig(session, "time", "updated")
        updated = updated if isinstance(updated, int) and 0 < updated < 2**63 else 0
        if updated >= self.updated:
            self.updated, title, facts = updated, string(session.get("title")), self.facts
            facts.title = "" if _PLACEHOLDER_TITLE.fullmatch(title) else one_line(title)
            facts.cwd = string(session.get("directory")) or facts.cwd
            facts.parent = facts.part_of = string(session.get("parentID"))

    def read_session(self, session: DatabaseSession | FileSession) -> Iterator[list[Event]]:
        """What is new in each message. One that is settled is never fetched again."""
        messages = session.messages(lambda name: digest(name) not in self.seen)
        waiting: list[Message] = []
        for message, following in pairwise(chain(messages, [None])):
            assert message is not None
            if dig(message.info, "role") == "assistant":  # the agent has gone on, so earlier steps are over
                for earlier in waiting:
                    yield self._message(earlier, session.home, over=True)
                waiting.clear()
            if isinstance(message.info, CorruptRecord):
                self.complain(message.id, str(message.info))
            elif self._is_over(message, last=following is None):
                yield self._message(message, session.home, over=True)
            else:
                waiting.append(message)
                yield self._message(message, session.home, over=False)
        for message in waiting:
            self._name_damage(message)

    def _is_over(self, message: Message, *, last: bool) -> bool:
        if dig(message.info, "role") != "assistant":
            return not last  # a prompt's parts are written after it
        unfinished = (dig(part, "state", "status") in ("pending", "running") for _, part in message.parts)
        return bool(dig(message.info, "time", "completed")) and not any(unfinished)

    def _name_damage(self, message: Message) -> bool:
        damaged = [(name, part) for name, part in message.parts if isinstance(part, CorruptRecord)]
        for name, error in damaged:
            self.complain(name, str(error))
        return bool(damaged)

    def _message(self, message: Message, home: Path, *, over: bool) -> list[Event]:
        info, events = message.info, list[Event]()
        self.note_time(dig(info, "time", "created"))
        self.facts.cwd = self.facts.cwd or string(dig(info, "path", "cwd"))
        origin = f"opencode{self.time}"  # a fork's copy has another id, but the same time
        if (role := dig(info, "role")) in ("user", "assistant"):
            for name, part in message.parts:
                if not over and role == "assistant" and self._is_streaming(part):
                    break  # a tool can start before the text in front of it is stored
                if not isinstance(part, CorruptRecord):
                    events += self._part(message, name, part, home, over=over)
            if (error := dig(info, "error")) and self.is_new(message.id, "error"):
                events.append(self.event(TURN_END, _ending(error)))
        elif role not in _IGNORED_ROLES and self.is_new(message.id, "error"):
            self.skip_unknown(role)
        if over and not self._name_damage(message):
            self.is_new(message.id)
            self.forget(message.id, "error")
            for name, _ in message.parts:
                self.forget(message.id, name)
                self.forget(message.id, name, "result")
        for event in events:
            event.origin = origin
        return events

    def _is_streaming(self, part: Record | CorruptRecord) -> bool:
        unfinished = dig(part, "type") == "text" and not dig(part, "time", "end")
        return unfinished and self.time > time.time() * 1000 - _ABANDONED_MS

    def _part(self, message: Message, name: str, part: Record, home: Path, *, over: bool) -> Iterator[Event]:
        kind, from_user = part.get("type"), dig(message.info, "role") == "user"
        if kind == "tool":
            yield from self._tool(message, name, part, home, over=over)
        elif kind == "text" and not isinstance(part.get("text"), str):
            if over and self.is_new(message.id, name):
                self.skip_unknown("text without a string")
        elif kind == "text" and from_user:
            if self.is_new(message.id, name):
                yield from self._prompt(message, part)
        elif kind == "text":
            if part["text"] and self.is_new(message.id, name):
                self.note_time(dig(part, "time", "start"))
                said = SUMMARY if dig(message.info, "summary") is True else ASSISTANT
                yield self.event(said, join_text([part["text"]]), f"14:assistant-step{message.id}")
        elif kind == "subtask":
            if self.is_new(message.id, name):
                yield from self._prompt(message, {"text": string(part.get("prompt"))})
        elif kind not in _IGNORED_PARTS and self.is_new(message.id, name):
            self.skip_unknown(kind)

    def _prompt(self, message: Message, part: Record) -> Iterator[Event]:
        text = join_text([part["text"]])
        if not part.get("synthetic"):
            self.prompt = self.prompt or one_line(text)
            yield self.event(USER, text, f"13:input-message{message.id}")
        elif not text.startswith("<system-reminder>") and _has_attachment(message, part):
            yield self.event(TOOL_RESULT, text)

    def _tool(self, message: Message, name: str, part: Record, home: Path, *, over: bool) -> Iterator[Event]:
        state, anchor = part.get("state"), f"9:tool-call{string(part.get('callID')) or message.id + name}"
        status = dig(state, "status")
        if (over or status != "pending") and self.is_new(message.id, name):
            self.note_time(dig(state, "time", "start"))
            yield self.event(TOOL_CALL, join_text([part.get("tool"), argument_text(dig(state, "input"))]), anchor)
        if (over or status in ("completed", "error")) and self.is_new(message.id, name, "result"):
            self.note_time(dig(state, "time", "end"))
            # A command that was interrupted has only the output that was shown while it ran.
            output = argument_text(dig(state, "output")) or string(dig(state, "metadata", "output"))
            if saved := string(dig(state, "metadata", "outputPath")):
                file = PureWindowsPath(saved)  # which takes either slash
                inside = f"{_SAVED if file.parent.name == _SAVED else '..'}/{file.name}"
                output = whole_output(self.saved_output(home, inside), output)
            yield self.event(TOOL_RESULT, join_text([output, dig(state, "error")]), anchor)


def _has_attachment(message: Message, text: Record) -> bool:
    """opencode reads the files that a prompt names, and puts what it read beside the prompt."""
    return text["text"].startswith(("Called the Read tool", "<path>", "<file>")) or any(
        dig(part, "type") == "file" for _, part in message.parts
    )


def _ending(error: Any) -> str:
    if dig(error, "name") == "MessageAbortedError":
        return "aborted"
    return join_text(["error", dig(error, "data", "message") or dig(error, "message") or dig(error, "name")])
