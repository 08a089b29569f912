"""JSON from outside: parsed once, within stated limits."""

import hashlib
import json
import re
from typing import Any

import msgspec
from django.utils.translation import gettext

from capabilities.kernel.errors import Refusal

Json = dict[str, Any]

MAX_BYTES = 4 * 1024 * 1024
MAX_DEPTH = 64
# Python calls these printable, but they draw nothing: fillers, joiners, variation selectors and the blank of Braille.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


class TooLarge(Refusal):
    def __init__(self) -> None:
        super().__init__(gettext("The message is larger than the limit of %(limit)s bytes.") % {"limit": MAX_BYTES})


def parse(text: bytes) -> Any:
    """Strict JSON: NaN, infinities and lone surrogates are errors. No message quotes the input."""
    if len(text) > MAX_BYTES:
        raise TooLarge
    try:
        value = msgspec.json.decode(text)
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise Refusal(gettext("The message is not valid JSON in UTF-8.")) from None
    if text.count(b"{") + text.count(b"[") > MAX_DEPTH:
        check_depth(value)
    return value


def check_depth(value: Any) -> None:
    if is_too_deep(value):
        raise _too_deep()


def _too_deep() -> Refusal:
    return Refusal(gettext("The JSON is nested deeper than the limit of %(limit)s levels.") % {"limit": MAX_DEPTH})


def parse_object(text: bytes) -> Json:
    if not isinstance(value := parse(text), dict):
        raise Refusal(gettext("The JSON is not an object."))
    return value


def is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
    return bool(level)


def dumps(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def digest(value: Any) -> str:
    """The same for equal values, whatever the order of their keys."""
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()


def for_review(text: str) -> str:
    """JSON for a person to judge: indented, with the characters that a screen would hide spelled out."""
    indented = json.dumps(json.loads(text), indent=2, sort_keys=True, ensure_ascii=False)
    spelled = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in indented)
    return _BLANK.sub(lambda found: json.dumps(found[0])[1:-1], spelled)
