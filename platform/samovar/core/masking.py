"""Hides secrets in text that is about to be stored, logged or posted.

A secret is known by an issuer's prefix or by what stands before it, never by looking random: hashes and ids stay.
Every pattern backtracks a bounded distance, so masking takes linear time.
"""

import re
from collections.abc import Callable, Iterable

from ahocorasick_rs import BytesAhoCorasick, Implementation

MASK = "[masked]"

_Rule = Callable[[str], str]


def _prefixed(prefix: str, rest: str) -> _Rule:
    """A token that starts a word, or follows an escape: ``\\n`` in JSON, ``%3D`` in a URL, a terminal's colour."""
    starts_word = rf"(?:(?<![A-Za-z0-9]{prefix})|(?<=(?:\\[nrt]|[\d\[]m){prefix})|(?<=%\w\w{prefix}))"
    pattern = re.compile(prefix + starts_word + rest, re.ASCII)
    return lambda text: pattern.sub(MASK, text)


def _after(context: str, secret: str, *, unless: Callable[[re.Match[str]], object] = lambda match: False) -> _Rule:
    pattern = re.compile(f"(?P<context>{context})(?P<secret>{secret})", re.ASCII)
    return lambda text: pattern.sub(lambda match: match[0] if unless(match) else match["context"] + MASK, text)


_QUOTE = r"""\\{0,3}["']"""
_CODE = re.compile(r"[A-Za-z_]+(\.[A-Za-z_]\w*)+|[$%<{/~].*|.*\.\.\.")
_BASE64_NOT_PATH = re.compile(r"/(?!(?:[a-z]{3,}|Users|Volumes|Library)/)(?=.*[A-Z])[A-Za-z0-9+/]{19,}={0,2}")
_TYPE_OR_CONSTANT = re.compile(r"[Ss]tring|Secret(Str|Bytes)|[A-Z]+(_[A-Z]+)+}?")


def _is_no_value(match: re.Match[str]) -> bool:
    """Source code assigns expressions and placeholders to such names far more often than secrets."""
    value, context = match["secret"], match["context"]
    if _BASE64_NOT_PATH.fullmatch(value):
        return False
    if _CODE.fullmatch(value) or match.string.startswith(("(", "["), match.end()):
        return True
    if any(map(str.isdigit, value)):
        return value.isdigit() and "pass" not in context.lower()
    in_yaml = context.rstrip().endswith(":") and not _TYPE_OR_CONSTANT.fullmatch(value)
    in_environment = context.isupper() and (context.endswith("=") or in_yaml)
    return not (in_environment or (context.endswith(("'", '"')) and "pass" in context.lower()))


def _assigned(name: str, shortest: int, kinds: str = "") -> list[tuple[str, _Rule]]:
    # A quote that an operator follows has closed a string, as in "token="+encode(value)+"&".
    quoted = rf"""(?<=["'])(?![+,.;&)\]])[^\s"'`\\\x80-\U0010ffff]{{{shortest},}}+(?={_QUOTE})"""
    rule = _after(
        rf"(?i:{kinds}{name})(?:{_QUOTE})?[ \t]{{0,8}}(?:=>|:=|[=:])[ \t]{{0,8}}(?:{_QUOTE})?",
        rf"""{quoted}|[^\s"'`\\,;&=()\[\]\x80-\U0010ffff]{{{shortest},}}+={{0,2}}""",
        unless=_is_no_value,
    )
    return [(name + after, rule) for after in ("=", ":", '"', "'", "\\", "\t", " =", " :", "  ")]


# A key may have been cut short, so the end line is optional. In JSON text its line ends are escapes.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]|-(?!----)){0,16384}+-----END [A-Z0-9 ]{0,40}-----|(?:(?:\s|\\+[nr])*+[A-Za-z0-9+/=]{16,}+)*+)"
)

#: Each rule runs only on text that has its hint, in any case. One pass finds all hints, and most text has none.
_RULES: list[tuple[str, _Rule]] = [
    ("private key", lambda text: _PRIVATE_KEY.sub(MASK, text)),
    ("://", _after(r"://[^\s/:@\"']{0,256}+:", r"[^\s/\"'\\]{1,256}(?=@[\w\[])")),
    ("://", _after("://", r"[\w-]{32,256}+(?=(?::[^\s/@]{0,64})?@)")),
    ("smv_", _after("", r"smv_[\w-]{43}")),
    ("sk-", _prefixed("sk-", r"(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|(?=[a-z_-]{0,64}[A-Z0-9])[\w-]{20,})")),
    ("sk-", _prefixed("sk-", r"[a-z]{20,}")),
    ("k_live_", _prefixed("[sr]k_live_", r"\w{16,}")),
    ("k_test_", _prefixed("[sr]k_test_", r"\w{16,}")),
    *((f"gh{kind}_", _prefixed(f"gh{kind}_", r"[A-Za-z0-9]{30,}")) for kind in "pousr"),
    ("github_pat_", _prefixed("github_pat_", r"\w{22,}")),
    ("glpat-", _prefixed("glpat-", r"[\w-]{20,}")),
    ("xox", _prefixed("xox", r"[abeprs]-[\w-]{10,}")),
    ("akia", _prefixed("AKIA", r"[A-Z0-9]{16}\b")),
    ("asia", _prefixed("ASIA", r"[A-Z0-9]{16}\b")),
    ("ltai", _prefixed("LTAI", r"[A-Za-z0-9]{12,20}\b")),
    ("aiza", _prefixed("AIza", r"[\w-]{35}")),
    ("hf_", _prefixed("hf_", r"[A-Za-z0-9]{34,}")),
    ("npm_", _prefixed("npm_", r"[A-Za-z0-9]{36,}")),
    ("pypi-ag", _prefixed("pypi-Ag", r"[\w-]{50,}")),
    *((f"hv{kind}.", _prefixed(rf"hv{kind}\.", r"(?=[a-z_-]{0,64}[A-Z0-9])[\w-]{20,}")) for kind in "sbr"),
    ("sg.", _prefixed(r"SG\.", r"[\w-]{16,64}+\.[\w-]{16,}")),
    (".eyj", _prefixed("eyJ", r"[\w-]{8,2048}+\.eyJ[\w-]{8,}+\.[\w-]*")),
    (
        "authorization",
        _after(
            rf"(?i:authorization(?:{_QUOTE})?[:=] {{0,8}}(?:{_QUOTE})?(?:bearer|basic|token) {{1,8}})",
            r"[\w.~+/=-]{6,}",
        ),
    ),
    ("bearer ", _after("[Bb]earer ", r"(?=[A-Za-z._~+/-]{0,64}\d)[\w.~+/=-]{20,}")),
    *_assigned("password", 6),
    *_assigned("passwd", 6),
    *_assigned("secret", 12),
    *_assigned("token", 16),
    *_assigned("key", 12, kinds="(?:api|access|secret|private)[_-]?"),
]
_HINTS = BytesAhoCorasick([hint.encode() for hint, _ in _RULES], implementation=Implementation.DFA)


def hide(text: str, secrets: Iterable[str]) -> str:
    """Also these, which no pattern could tell from other text."""
    for secret in filter(None, secrets):
        text = text.replace(secret, MASK)
    return mask(text)


def mask(text: str) -> str:
    if found := _HINTS.find_matches_as_indexes(text.encode(errors="replace").lower(), overlapping=True):
        for rule in dict.fromkeys(_RULES[hint][1] for hint in sorted({hint for hint, _, _ in found})):
            text = rule(text)
    return text
