"""Reading session logs. Nothing here needs a database, so a laptop's push shares it with the server."""

from typing import get_args

import msgspec

from memory_search.readers.claude import ClaudeReader
from memory_search.readers.codex import CodexReader
from memory_search.readers.dsh import DshReader
from memory_search.readers.gemini import GeminiReader
from memory_search.readers.kimi import KimiReader
from memory_search.readers.opencode import OpencodeReader
from memory_search.readers.qwen import EarlyQwenReader, QwenReader

#: The first to recognise a record reads the log. Claude Code's reader would take Qwen Code's, so it comes later.
_ToolReader = DshReader | CodexReader | QwenReader | KimiReader | ClaudeReader | GeminiReader | OpencodeReader
READERS: dict[str, type[_ToolReader]] = {reader.tool: reader for reader in get_args(_ToolReader)}
AnyReader = _ToolReader | EarlyQwenReader

msgspec.msgpack.Decoder(AnyReader)  # a reader without a tag fails here, and not when its first log grows
