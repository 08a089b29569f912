"""What tools put around a text and beside a log: tagged notes, previews of long output, and small JSON files."""

from contextlib import suppress
from pathlib import Path

from memory_search.readers.base import CorruptRecord, Record, join_text
from memory_search.readers.lines import parse
from memory_search.readers.saved import UnreadOutput, read_saved

_OVERLAP = 200


def unwrap(text: str, tags: tuple[str, ...]) -> str:
    """Without the elements of these names at its start and at its end. One in the middle is being quoted."""
    text, start = join_text([text]), 0
    end = len(text)
    while tag := next((tag for tag in tags if text.startswith(f"<{tag}>", start)), None):
        if (closed := text.find(f"</{tag}>", start)) < 0:
            break
        start = closed + len(tag) + 3
        while start < end and text[start].isspace():
            start += 1
    while tag := next((tag for tag in tags if text.endswith(f"</{tag}>", start, end)), None):
        if (opened := text.rfind(f"<{tag}>", start, end)) < 0:
            break
        end = opened
        while start < end and text[end - 1].isspace():
            end -= 1
    return text[start:end]


def with_ending(whole: str, preview: str) -> str:
    """A saved output, and what the tool added after its preview of it, such as an exit code."""
    _, found, ending = preview.rpartition(whole.rstrip()[-_OVERLAP:] or preview)
    return join_text([whole, ending if found else None])


def read_sidecar(path: Path) -> Record:
    """The object in a JSON file, or an empty one. A session is read without it."""
    with suppress(UnreadOutput, CorruptRecord):
        return parse(read_saved(path.parent, path.name).encode())
    return {}
