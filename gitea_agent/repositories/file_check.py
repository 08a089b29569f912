"""Reading the bytes of a repository's file, and naming each thing that is wrong with them."""

import json
import re
import tomllib
import zoneinfo
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cache
from typing import Any

from cronsim import CronSim, CronSimError
from jsonschema import Draft202012Validator, ValidationError
from msgspec import Struct
from pathspec import GitIgnoreSpec

from gitea_agent.messages import notices
from gitea_agent.models import Repository
from gitea_agent.repositories.toml_lines import KeyPath, lines_of
from gitea_agent.repository_file import MOST_BYTES, SCHEMA
from samovar.core.text import printable, shorten

MOST_PROBLEMS = 20
#: The parser's memory grows with the square of the number of parts in a key.
_MOST_DOTS = 1000
#: The time to match a path grows with its length to the power of this.
_MOST_WILDCARDS = 4
#: Keys that the file has in another place, or under another name.
_ELSEWHERE = Repository.FILE_KEYS | {
    key.rpartition(".")[2]: key for key in (*Repository.FILE_KEYS.values(), "review.min_severity", "review.ignore")
}
_NOT_THE_FILES = {
    *Repository.ADMIN_SETTINGS,
    *Repository.OPERATOR_SETTINGS,
    *("domain", "network", "sandbox", "paths", "env", "provider", "providers", "model", "tools", "mcp"),
    *("users", "allow", "permissions", "budget", "budgets", "limits"),
}


class Problem(Struct, frozen=True):
    #: Its notice is ``file_KIND``, which takes ``values``.
    kind: str
    values: dict[str, str] = {}
    #: Such as ``schedule[2].cron``, counted from 1. Empty for the file as a whole.
    key: str = ""
    line: int | None = None

    def message(self, language: str) -> str:
        return notices.say(language, f"file_{self.kind}", **self.values)

    def in_words(self, language: str) -> str:
        place = [notices.say(language, "file_line", line=self.line)] if self.line else []
        place += [self.key] if self.key else []
        return ": ".join(filter(None, [", ".join(place), self.message(language)]))


class BadFile(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = list(problems)


_Finding = tuple[KeyPath, str, dict[str, str]]


def parse(content: bytes) -> dict[str, Any]:
    """The keys that the file sets, which fit ``RepositoryFile``. Raises ``BadFile``."""
    stated = as_toml(content)
    try:
        findings = [*_against_schema(stated), *_beyond_schema(stated)]
    except RecursionError:
        raise BadFile(Problem("too_deep")) from None
    if not findings:
        return stated
    lines = lines_of(content.decode("utf-8-sig"))
    problems = [Problem(kind, values, _name(path), _line(path, lines)) for path, kind, values in findings]
    raise BadFile(*sorted(problems, key=lambda problem: problem.line or 0)[:MOST_PROBLEMS])


def as_toml(content: bytes) -> dict[str, Any]:
    """Whatever its keys are. Raises ``BadFile``."""
    require_size(len(content))
    try:
        text = content.decode("utf-8-sig")
        if any(line.count(".") > _MOST_DOTS for line in text.split("\n")):
            raise BadFile(Problem("too_deep"))
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise BadFile(Problem("not_utf8", line=error.object.count(b"\n", 0, error.start) + 1)) from None
    except ValueError as error:
        at = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        line = int(at[1]) if at else text.rstrip().count("\n") + 1
        raise BadFile(Problem("not_toml", {"why": shorten(printable(str(error)), 200)}, line=line)) from None
    except RecursionError:
        raise BadFile(Problem("too_deep")) from None


def require_size(size: int) -> None:
    if size > MOST_BYTES:
        raise BadFile(Problem("too_big", {"most": str(MOST_BYTES // 1024)}))


def _against_schema(stated: dict[str, Any]) -> Iterator[_Finding]:
    missing: set[KeyPath] = set()
    for error in _validator().iter_errors(stated):
        path = tuple(error.absolute_path)
        match error.validator:
            case "additionalProperties":
                known = list(error.schema["properties"])
                yield from (((*path, key), *_unknown(key, known)) for key in error.instance if key not in known)
            case "required":
                missing.update((*path, key) for key in _missing(error))
            case "type":
                is_tables = "$ref" in error.schema.get("items", {})
                header = ".".join(part for part in path if isinstance(part, str))
                yield path, f"not_{'tables' if is_tables else error.validator_value}", {"header": header}
            case "enum":
                yield (
                    path,
                    "not_a_choice",
                    {"value": _shown(error.instance), "choices": ", ".join(error.validator_value)},
                )
            case "pattern":
                yield path, "blank", {}
            case limit:
                yield path, "too_many" if limit == "maxItems" else "too_long", {"most": str(error.validator_value)}
    yield from ((path, "missing", {}) for path in sorted(missing))


def _missing(error: ValidationError) -> set[str]:
    """A key that is there, but misspelt, is named once, as that."""
    known = list(error.schema["properties"])
    return set(error.validator_value) - {_closest(key, known) for key in error.instance}


def _unknown(key: str, known: list[str]) -> tuple[str, dict[str, str]]:
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key).lower()
    if meant := _closest(_ELSEWHERE.get(plain, plain).rpartition(".")[2], known):
        return "misspelt", {"meant": meant}
    if plain in _ELSEWHERE:
        table, _, name = _ELSEWHERE[plain].rpartition(".")
        return "in_table" if table else "at_top", {"meant": name, "table": table}
    return ("not_the_files", {}) if plain in _NOT_THE_FILES else ("unknown", {"known": ", ".join(known)})


def _beyond_schema(stated: dict[str, Any]) -> Iterator[_Finding]:
    """What JSON Schema cannot say. A value of the wrong type or length is left to that."""
    names: set[str] = set()
    for path, text in _texts(stated, ()):
        match path:
            case _ if "\0" in text:
                yield path, "nul", {}
            case _ if not text.strip():
                pass
            case ("schedule", int(), "name"):
                if (name := text.strip().casefold()) in names:
                    yield path, "same_name", {"value": _shown(text)}
                names.add(name)
            case ("schedule", int(), "cron"):
                if kind := _fault_of_cron(text):
                    yield path, kind, {"value": _shown(text)}
            case ("schedule", int(), "timezone") if text not in _zones():
                likest = "" if re.search("[0-9]", text) else _closest(text, _zones())  # UTC+8 is nothing like UTC
                yield path, "bad_zone", {"value": _shown(text), "example": likest or "Asia/Shanghai"}
            case ("review", "ignore", int()) | ("review", "paths", int(), "glob"):
                if len(re.findall(r"\*+", text.removeprefix("**/").removesuffix("/**"))) > _MOST_WILDCARDS:
                    yield path, "many_wildcards", {"value": _shown(text), "most": str(_MOST_WILDCARDS)}
                if re.search(r"^\./|\{[^{}]*,[^{}]*\}|\\\w", text):  # git takes these, and they never match
                    yield path, "idle_pattern", {"value": _shown(text)}
                try:
                    GitIgnoreSpec.from_lines([text])
                except (ValueError, re.error):
                    yield path, "bad_pattern", {"value": _shown(text)}


def _fault_of_cron(line: str) -> str:
    if len(line.split()) != 5:
        return "bad_cron"
    try:
        times = CronSim(line, datetime(2000, 1, 1, tzinfo=UTC))
        next(times)
    except (CronSimError, ValueError, StopIteration):
        return "bad_cron"
    return "too_often" if len(times.minutes) > 1 else ""


def _texts(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(each, (*path, key))


@cache
def _validator() -> Draft202012Validator:
    return Draft202012Validator(json.loads(SCHEMA.read_bytes()))


@cache
def _zones() -> set[str]:
    """``localtime`` would differ from one machine to the next."""
    return {"UTC", *zoneinfo.available_timezones()} - {"localtime"}


def _closest(word: str, among: Iterable[str]) -> str:
    spelt = {each.lower(): each for each in among}
    return next((spelt[each] for each in get_close_matches(word[:100].lower(), spelt, n=1, cutoff=0.72)), "")


def _line(path: KeyPath, lines: dict[KeyPath, int]) -> int | None:
    return next((lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in lines), None)


def _name(path: KeyPath) -> str:
    keys = (part if isinstance(part, int) or re.fullmatch(r"[\w-]+", part) else _shown(part) for part in path)
    parts = (f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in keys)
    return shorten("".join(parts).removeprefix("."), 100)


def _shown(value: Any) -> str:
    return shorten(printable(json.dumps(value, ensure_ascii=False, default=str)), 60)
