"""Small logs in each tool's format."""

import json
import uuid
from datetime import UTC, datetime

import zstandard

T0 = 1_780_000_000_000


def iso(time):
    return datetime.fromtimestamp(time / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def encode(records):
    return b"".join(json.dumps(record, ensure_ascii=False).encode() + b"\n" for record in records)


def frame(records):
    return zstandard.ZstdCompressor(write_checksum=True).compress(encode(records))


def write(path, records, mode="wb"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode) as file:
        file.write(records if isinstance(records, bytes) else encode(records))
    return path


def append(path, records):
    return write(path, records, "ab")


def claude(content, role="user", time=T0, **fields):
    message = {"role": role, "content": content}
    base = {"type": role, "uuid": str(uuid.uuid4()), "timestamp": iso(time), "sessionId": "s", "cwd": "/home/ann/shop"}
    return base | {"message": message} | fields


def claude_log(folder, name, *texts, time=T0, **fields):
    """A person and the agent take turns, a second apart."""
    records = [claude(text, ("user", "assistant")[n % 2], time + n * 1000, **fields) for n, text in enumerate(texts)]
    return write(folder / f"{name}.jsonl", records)


def codex(kind, time=T0, **payload):
    return {"timestamp": iso(time), "type": kind, "payload": payload}


def codex_message(text, role="user", time=T0):
    return codex("response_item", time, type="message", role=role, content=[{"type": "input_text", "text": text}])


def codex_log(folder, thread, *texts, remote=None, time=T0):
    meta = codex(
        "session_meta", time, id=thread, cwd="/home/ann/shop", git={"branch": "main", "repository_url": remote}
    )
    messages = [codex_message(text, ("user", "assistant")[n % 2], time + n * 1000) for n, text in enumerate(texts)]
    return write(folder / f"rollout-2026-05-28T20-26-40-{thread}.jsonl", [meta, *messages])


def dsh_header(name="session-1", version=4):
    return {"type": "session", "version": version, "id": name, "createdAt": T0, "cwd": "/home/ann/shop"}


def dsh_message(seq, text, replaces=None):
    operation = {"op": "replace", "startSeq": replaces[0], "endSeq": replaces[1]} if replaces else "append"
    data = {"id": f"m{seq}", "content": [{"type": "text", "text": text}]}
    return {"type": "user/message", "seq": seq, "time": T0 + seq * 1000, "data": data, "surfaceOp": operation}
