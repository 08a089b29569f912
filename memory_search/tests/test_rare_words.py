"""The rare words of the sample logs, by a plain reading that shares no code with the readers."""

import json
import re
from collections import Counter
from contextlib import suppress

import pytest
import zstandard

from memory_search.tests.conftest import SAMPLES
from memory_search.tests.test_whole_text import archived
from samovar.core.masking import mask

pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs ../shared/samples/sessions")
#: dsh's cases share ids, so each is an archive of its own.
FOLDERS = [
    *(SAMPLES / name for name in ("claude-code", "codex", "codex-public")),
    *sorted(path for path in SAMPLES.glob("dsh/*") if path.is_dir() and "torn" not in path.name),
]
WORD = re.compile(r"\b[A-Za-z0-9]{5,}\b|[\u4e00-\u9fff]{2,}")
#: What a harness writes around the words, and in place of a person's.
BOILERPLATE = re.compile(
    r"<(system-reminder|environment_context|turn_aborted|subagent_notification|task-notification|local-command-\w+"
    r"|command-message)>.*?</\1>|</?command-\w+>|\A(Chunk ID|Wall time).*?Output:"
    r"|\ACaveat: .*|\A\[Request interrupted.*"
    r"|\AThis session is being continued[^\n]*|If you need specific details from before compaction.*",
    re.DOTALL,
)
CODEX_ITEMS = ("message", "agent_message", "function_call", "custom_tool_call")
SPOKEN = (
    *(None, "text", "input_text", "output_text", "tool_use", "tool_result", "tool-call", "tool-result"),
    *(*CODEX_ITEMS, "function_call_output", "custom_tool_call_output"),
)


def records(path):
    with path.open("rb") as file:
        packed = path.suffix != ".jsonl"
        data = (zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True) if packed else file).read()
    for line in data.split(b"\n"):
        with suppress(ValueError):
            if isinstance(record := json.loads(line), dict):
                yield record


def strings(value):
    """Every string of a tool's arguments."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def said(value):
    if isinstance(value, str):
        yield BOILERPLATE.sub(" ", value)
    elif isinstance(value, list):
        for item in value:
            yield from said(item)
    elif isinstance(value, dict) and value.get("type") in SPOKEN:
        for key in ("message", "content", "text", "output"):
            yield from said(value.get(key))
        given = value.get("input", value.get("arguments"))
        with suppress(ValueError, TypeError):
            given = json.loads(given)
        yield from strings(given)


def conversation(record):
    kind, item = record.get("type"), record.get("payload")
    if kind in ("user", "assistant") and not record.get("isMeta") and isinstance(record.get("message"), dict):
        return record["message"]
    if kind in ("user/message", "assistant/message", "tool/call", "tool/result"):
        return record["data"]
    if kind == "response_item" and item.get("role") not in ("developer", "system"):
        return item if item["type"].removesuffix("_output") in CODEX_ITEMS else None
    return None


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_every_rare_word_is_archived_and_found(run, folder):
    texts = {text for log in folder.rglob("*.jsonl*") for each in records(log) for text in said(conversation(each))}
    counts = Counter(word.lower() for text in texts for word in set(WORD.findall(mask(text))))
    rare = sorted(word for word, count in counts.items() if count == 1)
    assert rare
    run("sessions", "add", folder, "--keep-shadowed")
    text = "\n".join(event.text for event in archived()).lower()
    assert [word for word in rare if word not in text] == [], "not archived"
    assert [word for word in rare if not run.hits(word, "--surface", "all", "--limit", 1)] == [], "not found"
