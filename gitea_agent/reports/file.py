"""Each value that a repository's file can set, as it is in force, and where it comes from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from django.db.models import TextChoices
from django.utils.translation import gettext_lazy as _

from gitea_agent.models import Repository


class Source(TextChoices):
    SAMOVAR = "samovar", _("set in Samovar")
    FILE = "file", _("from the file")
    DEFAULT = "default", _("by default")


@dataclass(frozen=True)
class Value:
    #: As in the file, such as ``review.auto``.
    key: str
    #: The setting that outranks it, if there is one.
    setting: str
    value: Any
    source: Source

    @property
    def lines(self) -> list[str]:
        """One for each item of a list."""
        items = self.value if isinstance(self.value, list) else [self.value]
        return [each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in items]


def values_of(repository: Repository) -> list[Value]:
    settings = {key: name for name, key in Repository.FILE_KEYS.items()}
    stated, values = dict(_flat(repository.file)), []
    for key, value in _flat(msgspec.to_builtins(repository.in_force)):
        own = getattr(repository, settings[key]) if key in settings else None
        is_set = bool(own.strip()) if isinstance(own, str) else own is not None
        source = Source.SAMOVAR if is_set else Source.FILE if key in stated else Source.DEFAULT
        values.append(Value(key, settings.get(key, ""), value, source))
    return values


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flat(value, f"{key}.") if isinstance(value, dict) else [(prefix + key, value)]
