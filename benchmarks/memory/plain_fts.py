"""The peer for indexing: parse the logs into one plain FTS5 table, in one transaction. No archive, no masking."""

import json
import sqlite3
import sys
from pathlib import Path


def text_of(content):
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text") or block.get("content") or json.dumps(block.get("input")) for block in content)


def rows(folder):
    for path in folder.rglob("*.jsonl"):
        with path.open(encoding="utf-8") as log:
            for seq, line in enumerate(log):
                record = json.loads(line)
                body = record.get("payload") or record.get("data") or record
                body = body.get("message", body)
                if content := body.get("content") or body.get("arguments") or body.get("output"):
                    yield path.name, seq, text_of(content)


if __name__ == "__main__":
    with sqlite3.connect(sys.argv[2]) as database:
        database.execute("CREATE VIRTUAL TABLE events USING fts5(session UNINDEXED, seq UNINDEXED, text)")
        database.executemany("INSERT INTO events VALUES (?, ?, ?)", rows(Path(sys.argv[1])))
