"""Reading session logs. Nothing here needs a database, so a laptop's push shares it with the server."""

from memory_search.readers.claude import ClaudeReader
from memory_search.readers.codex import CodexReader
from memory_search.readers.dsh import DshReader

AnyReader = DshReader | ClaudeReader | CodexReader
READERS: dict[str, type[AnyReader]] = {reader.tool: reader for reader in (DshReader, CodexReader, ClaudeReader)}
