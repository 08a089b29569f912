"""The host's own sentences on Gitea, from ``notices.toml``, and the Markdown that keeps a value plain text in them."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

from gitea_agent.messages import failures
from samovar.core.text import storable

CATALOGUE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
MOST_NAMES = 10


def say(language: str, notice: str, /, **values: object) -> str:
    return CATALOGUE[notice][language].format(**values)


def explain(language: str, failure: failures.Failure, notice: str = "failed") -> str:
    message, hint = failures.sentences(failure.code, language, failure.detail)
    text = say(language, notice, code=failure.code, message=message, hint=hint)
    return f"{text}\n\n{block(failure.shown)}" if failure.shown else text


def code(text: str) -> str:
    return "`{}`".format(re.sub(r"[`\s]", " ", storable(text[:200])))


def codes(texts: Iterable[str], most: int = MOST_NAMES) -> str:
    names = list(texts)
    return ", ".join([*map(code, names[:most]), *([f"… (+{len(names) - most})"] if len(names) > most else [])])


def block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"
