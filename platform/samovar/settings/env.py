"""Typed readers for environment variables. Each records its description, for the settings reference."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

T = TypeVar("T")


@dataclass(frozen=True)
class Variable:
    name: str
    default: str
    help: str


VARIABLES: dict[str, Variable] = {}


def read(name: str, default: T, help: str, parse: Callable[[str], T], *, shown: str | None = None) -> T:
    """The parsed value of ``name``, or of the file that ``<name>_FILE`` points to. ``shown`` describes the default."""
    VARIABLES[name] = Variable(name, str(default or "") if shown is None else shown, help)
    try:
        file = os.environ.get(f"{name}_FILE")
        value = (Path(file).read_text() if file else os.environ.get(name, "")).strip()
        return parse(value) if value else default
    except (ValueError, OSError) as error:
        raise ImproperlyConfigured(f"{name} is not valid: {error}.") from None


def text(name: str, default: str, help: str, *, shown: str | None = None) -> str:
    return read(name, default, help, str, shown=shown)


def number(name: str, default: int, help: str, *, minimum: int = 0) -> int:
    def parse(value: str) -> int:
        if not value.isdecimal() or int(value) < minimum:
            raise ValueError(f"it must be a whole number, {minimum} or more")
        return int(value)

    return read(name, default, help, parse, shown=str(default))


def flag(name: str, default: bool, help: str) -> bool:
    def parse(value: str) -> bool:
        if value.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
            raise ValueError("it must be true or false")
        return value.lower() in ("1", "true", "yes", "on")

    return read(name, default, help, parse, shown=str(default).lower())


def words(name: str, help: str) -> list[str]:
    return read(name, [], help, lambda value: value.replace(",", " ").split())


def path(name: str, default: Path, help: str, *, shown: str) -> Path:
    return read(name, default, help, lambda value: Path(value).expanduser(), shown=shown).resolve()


def web_address(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must be an address that starts with http:// or https://")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("it must not hold credentials, a query or a fragment")
    return value.rstrip("/")
