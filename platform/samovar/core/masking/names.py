"""Secrets that follow a name such as ``password``: in settings, code, markup and sentences."""

import re
from typing import NamedTuple

from samovar.core.masking.rules import Rule, Span
from samovar.core.masking.values import QUOTE, Value, value_at, whole

SHORTEST_PASSWORD = 4
SHORTEST_KEY = 12

_PASSWORD = r"(?i:pass(?:word|wd|phrase|code)|(?<![a-z])(?:pass|pwd?)|(?<=db)pass|(?<=store)pass)|(?<=[a-z])P(?:ass|wd)"
_KEY = r"(?i:secret(?:[_-]?key(?:_base)?)?|token|(?:api|access|private|account|app|master|encryption|signing)[_ -]?key)"
_NAME = rf"(?P<name>(?P<password>{_PASSWORD})\d?|{_KEY})"
_HINTS = (
    *("pass", "pw", "secret", "token"),
    *(f"{kind}{gap}key" for kind in ("api", "access", "private", "account", "app") for gap in ("", "_", "-", " ")),
    *(f"{kind}{gap}key" for kind in ("master", "encryption", "signing") for gap in ("", "_", "-")),
)
_GAP = r"[ \t]{0,40}"
_TYPE = rf"\??:{_GAP}[&\w.\[\]<>?]{{1,30}}(?: \| \w{{1,12}})?{_GAP}| string |\[\]{_GAP}"
_STRING = rf"(?:[bru@]?(?={QUOTE}))"
#: What can stand between a name and its value. Each ends where the value begins.
_LINKS = "|".join(
    [
        rf"(?:{_TYPE})={_GAP}{_STRING}",  # password: str = "…"
        r":-(?!-)",  # ${PASSWORD:-…}
        rf"(?:{QUOTE}\]?|\*\*)?{_GAP}(?P<sign>=>|[:?]?=(?!=)|:(?!:))(?:\*\*)?{_GAP}{_STRING}?",
        rf"(?:{QUOTE}[)\]])? (?:\|\||\?\?|or) {_STRING}",  # env.PASSWORD || "…"
        rf"\({_STRING}",  # setPassword("…")
        r"(?P<tag>>)(?:<!\[CDATA\[(?=\w)|(?=[^<\s]{1,200}</))",
        rf"(?:{QUOTE})?,?(?:\s|\\+[nr]){{1,60}}(?:{QUOTE})?(?i:value)(?:{QUOTE})?[=:]{_GAP}",  # a name and a value
        rf"(?P<argument>{QUOTE}, ?)(?:default=)?{_STRING}",  # getenv("PASSWORD", "…")
        r"(?P<prose>(?: for(?: \S{1,40}){1,4}?)? (?:is|was|to):?)?(?P<space>[ \t]{1,40})",
    ]
)
_NAMED = re.compile(f"{_NAME}(?:{_LINKS})", re.ASCII)
#: A field's name or a label, as opposed to a password such as "adminpass".
_FIELD = re.compile(r"(?i:pass(?:word|wd|phrase|code)|(?<![a-z])(?:pass|pwd)(?![a-z]))|[a-z]P(?:ass|wd)")
_REVERSED_NAME = re.compile(r"[\w.-]*", re.ASCII)
_ESCAPED_SPACE = re.compile(r"\\+[nrt]")
#: Also after a diff's sign, a line's number, or the quote of a JSON string.
_LINE_START = re.compile(r'(?:^"?|[\n\t→])[ \t+-]*$')


class Name(NamedTuple):
    text: str
    before: str

    @classmethod
    def of(cls, link: re.Match[str]) -> "Name":
        line = _ESCAPED_SPACE.sub("\n", link.string[max(0, link.start() - 80) : link.end("name")])
        start = len(line) - len(_REVERSED_NAME.findall(line[::-1])[0])
        return cls(line[start:], line[:start])

    @property
    def is_variable(self) -> bool:
        """Of the environment, or a constant."""
        return self.text.isupper()

    @property
    def is_option(self) -> bool:
        return self.text.startswith("-")

    @property
    def is_vague(self) -> bool:
        return self.text.lower() in ("pass", "pw")


def _after_a_name(text: str, at: int) -> Span | None:
    link = _NAMED.match(text, at)
    value = link and value_at(text, link.end())
    if not link or not value or len(value.text) < (SHORTEST_PASSWORD if link["password"] else SHORTEST_KEY):
        return None
    judge = _follows_a_space if link["space"] else _is_assigned
    return whole(text, value) if not value.is_placeholder and judge(Name.of(link), link, value) else None


def _is_assigned(name: Name, link: re.Match[str], value: Value) -> bool:
    """Source code assigns expressions and other names to such names far more often than secrets."""
    if name.is_vague and (not value.is_mixed or link[0].startswith("PASS:")):  # a test's verdict
        return False
    if name.before.endswith("::") or (name.before.endswith(":") and link[0].endswith(":")):  # a type, or an ARN
        return False
    if "(" in link[0] and not (link["password"] or name.text.rpartition(".")[2].startswith(("set", "with"))):
        return False
    if " " in value.text:
        is_phrase = name.is_variable and link["password"] and value.text.islower()
        return value.text.count(" ") < 4 and bool(value.is_mixed or is_phrase)
    if not link["password"] and not value.is_mixed:
        return name.is_variable and value.text.isalpha() and not value.is_name and not link[0].endswith("= ")
    if link["argument"]:  # any list of names looks the same
        return not value.is_name and (value.is_mixed or (name.is_variable and not value.text.isupper()))
    if value.is_quoted:
        return value.is_mixed or not _FIELD.search(value.text)
    is_setting = name.is_variable or name.is_option or name.before.endswith((";", "?", "&"))
    if link["tag"] or (is_setting and link[0].endswith(("=", ":-"))):
        return not value.is_expression or (value.is_mixed and not re.search(r"[(\[]", value.text))
    if value.is_expression or len(value.text) < 6:
        return False
    if value.is_mixed or value.text.isdigit():
        return not value.is_name
    return bool(_LINE_START.search(name.before)) and value.ends_line and (name.is_variable or not value.is_name)


def _follows_a_space(name: Name, link: re.Match[str], value: Value) -> bool:
    """An option, SQL, a line of .netrc or of a Dockerfile, or a sentence."""
    if value.is_expression or value.is_name or name.is_vague or " " in value.text:
        return False
    if name.is_option and not link["prose"]:
        is_switch = re.match("-+(no|ask|with|use|prompt)-", name.text)
        return not is_switch and not re.fullmatch("[A-Z]+|[a-z]{1,7}", value.text)  # as in a manual
    if value.is_quoted and name.text == "PASSWORD":
        return True
    if not (link["password"] or link["prose"] or name.is_variable) or len(value.text) < 6:
        return False
    is_adjective = re.fullmatch(r"[\w-]+-[a-z]{4,}\W?", value.text)  # base64-encoded
    return not is_adjective and (value.is_mixed or bool(link["prose"] and value.text.isdigit()))


RULES = [Rule(_HINTS, _after_a_name)]
