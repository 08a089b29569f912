"""Which parts of an upstream's address and variables are credentials. A folder or a host name is none."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from urllib.parse import quote, unquote

_SHORTEST = 4
_SECRET_NAME = re.compile(r"key|token|secret|pass|pwd|auth|credential|cookie|signature|(\b|_)(k|sig|pat|pin)$", re.I)
_SCHEME = re.compile(r"\A(bearer|basic|token) +", re.IGNORECASE)
# A long run of letters and digits together, or a UUID: what a key looks like when nothing names it.
_RANDOM = re.compile(r"(?=[a-z]*[0-9])(?=[0-9]*[a-z])[a-z0-9]{12}|[0-9a-f]{8}(-[0-9a-f]{4}){3}|[a-z0-9]{24}", re.I)
_URL = re.compile(r"[a-z][a-z0-9+.:-]*://(?:([^/?#]*)@)?[^/?#]*([^?#]*)\??([^#]*)", re.IGNORECASE)
_PATH = re.compile(r"(~|\.\.?)?/[^+=]*")
# A package, an image or a file, whose name may well hold a hash.
_NAME = re.compile(r"@|/.*\.|\.[a-z]{1,4}$")
_WORDS = re.compile(r"[a-z_.-]{0,23}")
_SETTING = re.compile(r"[A-Za-z_. -]{0,23}|[0-9.]{1,7}")


@lru_cache(maxsize=256)
def credentials_in(url: str, command: tuple[str, ...], secrets: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    """The longest come first, in each spelling in which an upstream may quote them."""
    found = set(_in_value("", url))
    for name, value in secrets:
        # These were given as credentials, so each is one unless it is plainly a setting.
        plain = _SETTING.fullmatch(value) or _PATH.fullmatch(value) or _URL.match(value)
        found.update(_in_value(name if plain else "secret", value))
    for before, argument in pairwise(command):
        if named := re.fullmatch(r"([\w-]+)(?:=|:(?!//) *)(.+)", argument, re.DOTALL):
            found.update(_in_value(*named.groups()))
        found.update(_in_value(before if re.fullmatch(r"-[\w-]+", before) else "", argument))
    spellings = {form for each in found for form in (each, unquote(each), quote(each, safe=""))}
    return tuple(sorted((each for each in spellings if len(each) >= _SHORTEST), key=len, reverse=True))


def _in_value(name: str, value: str) -> Iterator[str]:
    if url := _URL.match(value):
        login, path, query = url.groups("")
        yield login.partition(":")[2] if ":" in login else login
        for before, part in pairwise(path.split("/")):
            if len(part) >= 8 and (before == "s" or _SECRET_NAME.search(before) or not _WORDS.fullmatch(part)):
                yield part
        for pair in query.split("&"):
            yield from _in_value(*pair.partition("=")[::2])
    elif _SECRET_NAME.search(name) and not (value.startswith("--") or value.lower() in ("true", "false")):
        yield _SCHEME.sub("", value)
        yield from filter(_RANDOM.search, re.split(r"""[\s;,="']+""", value))
    elif not _PATH.fullmatch(value):
        yield from (word for word in value.split() if _RANDOM.search(word) and not _NAME.search(word))
