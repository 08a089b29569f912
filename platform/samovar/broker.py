"""A kombu transport on a folder, for installations without Redis.

kombu's own filesystem transport lets a worker read a half-written message, and the worker then exits.
Here a message appears by renaming and is claimed by unlinking, so it is read whole and once.
"""

import os
import time
import uuid
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import virtual
from kombu.utils.json import dumps, loads


class Channel(virtual.Channel):
    @cached_property
    def folder(self) -> Path:
        client: Any = self.connection.client
        return Path(client.transport_options["folder"])

    def _put(self, queue: str, message: dict[str, Any], **kwargs: Any) -> None:
        (self.folder / queue).mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{time.time_ns()}-{uuid.uuid4().hex}"
        try:
            draft.write_text(dumps(message))
            draft.rename(self.folder / queue / draft.name)
        finally:
            draft.unlink(missing_ok=True)

    def _get(self, queue: str, timeout: float | None = None) -> dict[str, Any]:
        for name in self._waiting(queue):
            file = self.folder / queue / name
            with suppress(FileNotFoundError, ValueError):  # another worker was first, or a power cut tore it
                content = file.read_bytes()
                file.unlink()
                return loads(content)
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._waiting(queue))

    def _waiting(self, queue: str) -> list[str]:
        try:
            return sorted(os.listdir(self.folder / queue))  # noqa: PTH208 - polled twenty times a second
        except FileNotFoundError:
            return []


class Transport(virtual.Transport):
    Channel = Channel
    driver_type = driver_name = "samovar-folder"
    global_state = virtual.BrokerState()

    def __init__(self, client: Any, **kwargs: Any) -> None:
        super().__init__(client, **kwargs)
        self.state = self.global_state
