"""The logs that are rewritten and not appended to: opencode's sessions, and Gemini CLI's older chats."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from memory_search.events import Event
from memory_search.readers import AnyReader
from memory_search.readers.base import UnreadableLog
from memory_search.readers.gemini import GeminiReader
from memory_search.readers.lines import parse_file
from memory_search.readers.opencode import OpencodeReader
from memory_search.readers.opencode_storage import (
    DatabaseSession,
    FileSession,
    is_database,
    is_in_database,
    is_session_file,
    list_sessions,
)
from memory_search.readers.qwen import EarlyQwenReader


class Document(NamedTuple):
    #: In its first state.
    reader: AnyReader
    #: Gives the events that a reader of that kind has not made yet, a message at a time.
    read: Callable[[Any], Iterator[list[Event]]]


def is_document(path: Path) -> bool:
    if is_database(path.name) or is_session_file(str(path)):
        return path.is_file()
    if path.suffix.lower() == ".json":
        return _is_chat(path)
    return is_in_database(path)


def open_document(path: Path) -> Document | None:
    """None if there is no session in it."""
    if is_in_database(path):
        return _opencode(DatabaseSession(path))
    if is_database(path.name):
        if problem := list_sessions(str(path))[1]:
            raise UnreadableLog(problem)
        return None
    if is_session_file(str(path)):
        return _opencode(FileSession(path))
    if not path.stat().st_size:
        return None
    chat = parse_file(path)
    kind = EarlyQwenReader if EarlyQwenReader.wrote(chat, path) else GeminiReader
    if not isinstance(chat.get("messages"), list) or not (reader := kind.recognise(chat, path)):
        raise UnreadableLog("it is JSON, but not a Gemini CLI chat")
    return Document(reader, lambda reader: reader.read_chat(chat))


def _opencode(session: DatabaseSession | FileSession) -> Document | None:
    if (about := session.describe()) is None:
        return None

    def read(reader: OpencodeReader) -> Iterator[list[Event]]:
        reader.describe(about)
        return reader.read_session(session)

    reader = OpencodeReader(id=session.id)
    reader.describe(about)
    return Document(reader, read)


def _is_chat(path: Path) -> bool:
    """Under another name than Gemini CLI's own, it could be any tool's log of lines."""
    with path.open("rb") as file:
        opening = file.read(512)
    return path.name.startswith("session-") or (b'"projectHash"' in opening and b'"messages"' in opening)
