"""Hides secrets in text that is about to be stored, logged or posted."""

import re

MASK = "[masked]"

_SECRET = re.compile(
    r"smv_[\w-]{43}"
    r"|\bsk-[\w-]{20,}"
    r"|(?<=://)[^\s/:@]{1,256}:[^\s/@]{1,256}(?=@)"
    r"|(?<=[Aa]uthorization: )\w+ [\w.~+/=-]+"
)


def mask(text: str) -> str:
    return _SECRET.sub(MASK, text)
