"""Capability codes, and the tool names that clients see."""

import hashlib
import re

from capabilities.kernel.errors import DefinitionError

MAX_LENGTH = 128
MAX_PORTABLE_LENGTH = 64
_CODE = re.compile(r"[a-z][a-z0-9_]*(\.[a-z][a-z0-9_]*)*")


def tool_name(code: str) -> str:
    """The name on the wire is the code itself: a bad code is refused, never repaired."""
    if len(code) > MAX_LENGTH:
        raise DefinitionError(f"A capability code has at most {MAX_LENGTH} characters.")
    if not _CODE.fullmatch(code):
        raise DefinitionError(
            f"{code!r} is not a capability code. Join lower-case words with dots, "
            "each starting with a letter, as in 'order.get_item'."
        )
    return code


def portable_name(code: str) -> str:
    """The name for clients that refuse dots, or more than 64 characters."""
    name = code.replace(".", "_")
    if len(name) <= MAX_PORTABLE_LENGTH:
        return name
    suffix = "_" + hashlib.sha256(code.encode()).hexdigest()[:8]
    return name[: MAX_PORTABLE_LENGTH - len(suffix)] + suffix


def selectors(code: str) -> tuple[str, ...]:
    """What a scope or a grant may say to mean `code`: the code, `a.b.*` or `a.*`."""
    return (code, *(f"{code[: dot.start()]}.*" for dot in re.finditer(r"\.", code)))
