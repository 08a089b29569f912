"""Reading session logs. Nothing here needs a database, so a laptop's push shares it with the server."""

from typing import get_args

import msgspec

from memory_search.readers.claude import ClaudeReader
from memory_search.readers.codex import CodexReader
from memory_search.readers.dsh import DshReader
from memory_search.readers.gemini import GeminiReader
from memory_search.readers.opencode import OpencodeReader

AnyReader = DshReader | CodexReader | ClaudeReader | GeminiReader | OpencodeReader
READERS: dict[str, type[AnyReader]] = {reader.tool: reader for reader in get_args(AnyReader)}

msgspec.msgpack.Decoder(AnyReader)  # a reader without a tag fails here, and not when its first log grows
