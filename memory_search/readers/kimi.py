"""Kimi Code's journals, of main agents and of subagents, and the logs of kimi-cli, which came before it."""

import html
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from memory_search.events import ASSISTANT, SUMMARY, TOOL_CALL, TOOL_RESULT, TURN_END, USER, Event, Tool, one_line
from memory_search.readers.base import CorruptRecord, Reader, Record, argument_text, dig, join_text, objects, string
from memory_search.readers.kimi_files import Place, read_context_openings
from memory_search.readers.lines import parse
from memory_search.readers.wrappers import unwrap, with_ending

#: Bookkeeping, and copies of what the ``context.`` records hold.
_IGNORED = frozenset(
    """
    agent.message.appended agent.switched agent.turn.ended agent.turn.started context.clear context.undo context.undone
    context.update_token_count cron.add cron.cursor cron.delete file_history.checkpoint file_history.tracked forked
    full_compaction.begin full_compaction.cancel full_compaction.complete goal.account_usage goal.clear
    goal.continuation goal.create goal.update interaction.request interaction.resolved llm.request llm.tools_snapshot
    mcp.tools_discovered micro_compaction.apply permission.record_approval_result permission.set_mode plan.revision
    plan_mode.cancel plan_mode.enter plan_mode.exit plugin.session_start prompt.aborted prompt.accepted prompt.completed
    prompt.steered runtime.set_binding subagent.cancelled subagent.completed subagent.failed subagent.spawned
    subagent.started swarm_mode.enter swarm_mode.exit task.started task.terminated token_counting.measured
    token_counting.rebased token_counting.truncated token_counting.turn_recorded tools.register_user_tool
    tools.reset_active_tools tools.set_active_tools tools.unregister_user_tool tools.update_store tower_mode.enter
    tower_mode.exit turn.cancel turn.prompt turn.steer turn.step.interrupted turn.step.retrying usage.record
    """.split()  # noqa: SIM905
)
_IGNORED_OF_CLI = frozenset(
    """
    ApprovalRequest ApprovalRequestResolved ApprovalResponse BtwBegin CompactionBegin HookRequest HookResolved
    HookTriggered MCPLoadingBegin MCPLoadingEnd QuestionRequest QuestionResponse StatusUpdate StepBegin StepInterrupted
    StepRetry ToolCallRequest TurnEnd
    """.split()  # noqa: SIM905
)
_CLI_MARKS = ("_system_prompt", "_checkpoint", "_usage")
_INJECTED = ("system-reminder", "system", "git-context")
#: Origins of a message in the user's role that nobody said, and of one that reports some work.
_UNSAID = ("injection", "system_trigger", "retry", "skill_activation", "plugin_command")
_TYPED = (None, "user")
_COMPACTED = ("<system>Previous context has been compacted.", "The conversation so far has been compacted")
_ATTACHED = re.compile(r"<(resource|file|notification)\b[^>]*>(.*)</\1>", re.DOTALL)
_MEDIA = re.compile(r"</?(?:image|video|audio)\b[^>]*>(?:</\w+>)?")
_SHELL_MARKUP = re.compile(r"</?bash-(?:input|stdout|stderr)>")
_SAVED = re.compile(
    r"(?:\ATool output exceeded \d+ characters;|^(?P<inline>\[Per-line truncation occurred;)).*\n(?:\w+: .*\n){0,5}?"
    r"output_path: (?P<path>.+)(?:\nnext_step: .*)?",
    re.MULTILINE,
)
_SAVED_NAME = re.compile(r".*/(agents/[^/]+/(?:tasks|tool-results)/.+)")


class KimiReader(Reader, tag="kimi-code"):
    tool: ClassVar[Tool] = "kimi-code"

    titles: dict[str, str] = {}
    #: Its id in kimi-cli, which a session that Kimi Code imported has in common with its original.
    cli_id: str = ""
    compactions: int = 0

    @classmethod
    def default_folder(cls) -> Path:
        return Path(os.environ.get("KIMI_CODE_HOME") or "~/.kimi-code", "sessions").expanduser()

    @classmethod
    def earlier_folders(cls) -> list[Path]:
        return [Path(os.environ.get("KIMI_SHARE_DIR") or "~/.kimi", "sessions").expanduser()]

    @classmethod
    def recognise(cls, record: Record, path: Path) -> Self | None:
        kind = string(record.get("type"))
        journal = (kind == "metadata" and "protocol_version" in record) or kind.startswith("context.append_")
        wire = not kind and "timestamp" in record and isinstance(dig(record, "message", "payload"), dict)
        if not (journal or wire or record.get("role") in _CLI_MARKS):
            return None
        place = Place.of(path)
        session, state = place.folder.name, place.read_state()
        reader = cls(id=f"{session}_{place.part}" if place.part else session)
        reader.cli_id = string(dig(state, "custom", "kimi_cli_session_id")) or session
        reader.facts.cwd, reader.facts.part_of = place.read_cwd(), session if place.part else ""
        reader.facts.parent = reader.facts.part_of or string(state.get("forkedFrom"))
        if "role" in record:  # a context has no times
            with suppress(OSError):
                reader.note_time(path.stat().st_mtime * 1000)
        return reader

    @classmethod
    def resume_command(cls, session_id: str, parent: str) -> list[str]:
        return ["kimi", "--session", parent if parent and session_id.startswith(f"{parent}_") else session_id]

    def title(self, path: Path) -> str:
        place = Place.of(path)
        self.facts.cwd = self.facts.cwd or place.read_cwd()
        if given := one_line(place.read_title()):
            self.titles["given"] = given
        return self.titles.get("given") or self.titles.get("prompt", "")

    def read(self, record: Record) -> Sequence[Event]:
        if "type" in record:
            self.note_time(record.get("time", record.get("created_at")))
            events = self._journal(string(record["type"]), record)
        elif "role" in record:
            events = [] if record["role"] in _CLI_MARKS else self._message(record)
        else:
            if isinstance(seconds := record.get("timestamp"), int | float):
                self.note_time(seconds * 1000)
            events = self._wire(record.get("message"))
        for event in events:  # a fork repeats its parent's times, and what is imported has none
            event.origin = f"kimi {self.time}" if "time" in record else f"{self.cli_id[:64]} {event.anchor_key}"[:200]
        return events

    def _journal(self, kind: str, record: Record) -> list[Event]:
        match kind:
            case "context.append_message":
                return self._message(record.get("message"))
            case "context.append_loop_event":
                return self._step(record.get("event"))
            case "context.apply_compaction":
                summary = record.get("summary") or record.get("contextSummary")
                return [self._summary(_texts(dig(summary, "content") or summary))]
            case "turn.ended":
                if cause := string(dig(record, "error", "message")):
                    return [self.event(TURN_END, join_text(["error", cause]))]
            case "profile.bind" | "config.update":
                cwd = dig(record, "environmentDisclosure", "cwd") or record.get("cwd")
                self.facts.cwd = self.facts.cwd or string(cwd)
            case _ if kind != "metadata" and kind not in _IGNORED and not kind.startswith("human."):
                self.skip_unknown(kind)
        return []

    def _step(self, event: Any) -> list[Event]:
        match kind := dig(event, "type"):
            case "content.part":
                return self._reply(_texts([event.get("part")]), event.get("stepUuid"))
            case "tool.call":
                return [self._call(event.get("name"), event.get("args"), event.get("toolCallId"))]
            case "tool.result":
                result = event.get("result")
                return [self._result([*_texts(dig(result, "output")), dig(result, "note")], event.get("toolCallId"))]
            case "step.begin" | "step.end":
                return []
        self.skip_unknown(f"context.append_loop_event/{string(kind)}")
        return []

    def _wire(self, message: Any) -> list[Event]:
        """One of the messages that kimi-cli sent to its user interface."""
        payload = dig(message, "payload")
        match kind := string(dig(message, "type")):
            case "TurnBegin" | "SteerInput":
                return self._prompt(_texts(dig(payload, "user_input")), None)
            case "ContentPart" | "TextPart" | "ThinkPart":
                return self._reply(_texts([payload]))
            case "ToolCall":
                return [self._function_call(payload)]
            case "ToolCallPart":  # the rest of a call that another message interrupted
                return [self.event(TOOL_CALL, string(dig(payload, "arguments_part")))]
            case "ToolResult":
                result = dig(payload, "return_value") or dig(payload, "result")
                note = "ERROR: " * bool(dig(result, "is_error")) + string(dig(result, "message"))
                return [self._result([note, *_texts(dig(result, "output"))], dig(payload, "tool_call_id"))]
            case "Notification":
                return [self.event(TOOL_RESULT, join_text([dig(payload, "title"), dig(payload, "body")]))]
            case "PlanDisplay" | "BtwEnd":
                return self._reply([join_text([dig(payload, "content"), dig(payload, "response")])])
            case "CompactionEnd":
                return self._summary_in_context()
            case "SubagentEvent":
                if not dig(payload, "agent_id"):  # later subagents have logs of their own
                    return self._wire(dig(payload, "event"))
            case _ if kind not in _IGNORED_OF_CLI:
                self.skip_unknown(kind)
        return []

    def _summary_in_context(self) -> list[Event]:
        openings = read_context_openings(self.path.parent) if self.path else ()
        said = (_texts(record.get("content")) for record in openings)
        summaries = [texts for texts in said if texts and texts[0].startswith(_COMPACTED)][self.compactions :]
        self.compactions += bool(summaries)
        return [self._summary(texts) for texts in summaries[:1]]

    def _message(self, message: Any) -> list[Event]:
        content, role = dig(message, "content"), dig(message, "role")
        calls = objects(dig(message, "toolCalls") or dig(message, "tool_calls"))
        if not isinstance(content, str | list) and not calls:
            raise CorruptRecord("a message has no content")
        said = _texts(content)
        if said and role != "tool" and said[0].startswith(_COMPACTED):
            return [self._summary(said)]
        match role:
            case "user":
                return self._prompt(said, message.get("origin"), message.get("id"))
            case "assistant":
                return [*self._reply(said), *map(self._function_call, calls)]
            case "tool":
                return [self._result(said, message.get("toolCallId") or message.get("tool_call_id"))]
            case _ if role != "system":
                self.skip_unknown(f"role/{string(role)}")
        return []

    def _prompt(self, said: list[str], origin: Any, name: Any = None) -> list[Event]:
        """What a person typed. Files that they attached and the reports of background tasks count as output."""
        kind = dig(origin, "kind")
        if dig(origin, "trigger") == "user-slash":
            command = dig(origin, "skillName") or dig(origin, "commandName")
            given = dig(origin, "skillArgs") or dig(origin, "commandArgs")
            return [self.event(USER, f"/{string(command)} {string(given)}".strip())]
        if kind == "shell_command":
            text = join_text([html.unescape(_SHELL_MARKUP.sub("\n", join_text(said)))])
            return [self.event(USER, f"!{text}") if origin.get("phase") == "input" else self.event(TOOL_RESULT, text)]
        if kind == "compaction_summary":
            return [self._summary(said)]
        by_a_person = kind in _TYPED or dig(origin, "name") == "subagent"
        if not by_a_person and kind in _UNSAID:
            return []
        typed, attached = list[str](), list[str]()
        for part in said[len(objects(dig(origin, "skillActivations"))) :]:  # each skill's text comes first
            if found := _ATTACHED.fullmatch(part := unwrap(part, _INJECTED)):
                attached.append(found[2])
            elif not _MEDIA.fullmatch(part):
                (typed if by_a_person else attached).append(part)
        events = []
        if text := join_text(typed):
            if "prompt" not in self.titles and not re.match(r"/[\w:-]+(?:\s|\Z)", text):
                self.titles["prompt"] = one_line(text)
            events.append(self.event(USER, text, f"13:input-message{name}" if string(name) else None))
        return [*events, self.event(TOOL_RESULT, text)] if (text := join_text(attached)) else events

    def _reply(self, said: list[str], step: Any = None) -> list[Event]:
        text = join_text(said)
        return [self.event(ASSISTANT, text, f"14:assistant-step{step}" if string(step) else None)] if text else []

    def _summary(self, said: list[str]) -> Event:
        text = join_text(said)
        return self.event(SUMMARY, text.partition("\n")[2] if text.startswith(_COMPACTED) else text)

    def _function_call(self, call: Any) -> Event:
        function = dig(call, "function") or call
        return self._call(dig(function, "name"), dig(function, "arguments"), dig(call, "id"))

    def _call(self, name: Any, arguments: Any, call: Any) -> Event:
        if isinstance(arguments, str):
            with suppress(CorruptRecord):
                arguments = parse(arguments.encode())
        return self.event(TOOL_CALL, join_text([name, argument_text(arguments)]), _anchor(call))

    def _result(self, said: list[Any], call: Any) -> Event:
        parts = (unwrap(string(part), ("system-reminder",)) for part in said)
        text = join_text(part[8:-9] if part[:8] == "<system>" and part[-9:] == "</system>" else part for part in parts)
        if self.path and "output_path: " in text and (pointer := _SAVED.search(text)):
            name = _SAVED_NAME.fullmatch(given := pointer["path"].strip().replace("\\", "/"))
            if whole := self.saved_output(Place.of(self.path).folder, name[1] if name else f"/{given}"):
                text = join_text([whole, text[pointer.end() :]]) if pointer["inline"] else with_ending(whole, text)
        return self.event(TOOL_RESULT, text, _anchor(call))


def _texts(content: Any) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [string(part.get("text")) for part in objects(content) if part.get("text") and part.get("type") != "think"]


def _anchor(call: Any) -> str | None:
    return f"9:tool-call{call}" if string(call) else None
