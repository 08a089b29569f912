"""Log lines, as text or JSON. Masking here is a second line of defence: code is not to log a secret at all."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

from samovar.core.lib.outages import is_outage
from samovar.core.masking import mask
from samovar.logs import context


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record), ensure_ascii=False, default=str)

    def fields(self, record: logging.LogRecord) -> dict[str, Any]:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": mask(record.getMessage()),
            **context(),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An outage fails every request and sweep alike, and where each one was is of no interest.
            brief = f"{type(error).__name__}: {error}".partition("\n")[0]
            fields["exception"] = mask(brief if is_outage(error) else self.formatException(record.exc_info))
        return fields


class TextFormatter(JsonFormatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        start = [fields.pop(name) for name in ("time", "level", "logger", "message")]
        exception = fields.pop("exception", "")
        line = " ".join([*start, *(f"{name}={value}" for name, value in fields.items())])
        # Only the first line of an entry starts at the margin, so text from outside cannot pass for one.
        return "\n  ".join(f"{line}\n{exception}".splitlines())
