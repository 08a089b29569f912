"""Where a value ends, and whether it is a secret or what code and manuals put in a secret's place."""

import re
from typing import NamedTuple

from samovar.core.masking.rules import Span

#: In JSON text, and in JSON inside that, a quote comes after backslashes.
QUOTE = r"""\\{0,3}["'`]"""
_JUDGED = 200
_WIDE = r"\u2000-\U0010ffff"
# Without quotes, a value may hold & ; and , unless the next setting or the end of a statement follows.
_BARE = rf"""(?![;&,][\w .-]{{1,30}}[=:]|&&|[;&,)\]}}]{{1,9}}:?(?:[\s"'`\\]|$)|</)[^\s"'`\\\x1b{_WIDE}]"""
_VALUE = re.compile(
    rf"""(?P<quote>\\{{0,3}}(?P<mark>["'`]))(?P<quoted>(?:(?!\\{{0,3}}(?P=mark)|\\n)[^\n{_WIDE}]){{1,4096}})(?P=quote)"""
    rf"""|\\{{0,3}}["'](?P<unclosed>[A-Za-z0-9][^\s"'`\\{_WIDE}]{{5,{_JUDGED}}}+)"""
    rf"|[“‘「](?P<curly>[^\s{_WIDE}]{{1,{_JUDGED}}}+)[”’」]"
    rf"|(?P<bare>(?:{_BARE}){{1,{_JUDGED}}})"
)
_REST = re.compile(f"(?:{_BARE})*")
_LINE_END = re.compile(r"""[ \t]{0,80}(?:[\r\n]|\\+[rn]|$|\\{0,3}"(?:[,}\]]|$))|[ \t]{1,80}\#""")

_PLACEHOLDER = re.compile(
    r"\$[({].*|\$[A-Za-z_][\w:]*|.*(?:\$\{|\{\{|#\{).*|\{.*\}|%[({]\w*[)}]s?|%\w+%|%[sdrv]\W*|<.*>|\[.*\]|\(.*\)"
    r"|@[\w.]+@|.*\.\.\..*|[*xX.:#_-]+|(?i:(?:your|(?:my|the|some)[_ -])[a-z_ -]*|.*[_ -]here|redacted|hidden)"
)
#: Without quotes, these open something that a space or a closing bracket has cut short.
_OPENING = ("<", "[", "(", "{")
_PATH = re.compile(r"(?:~|\.\.?)?/(?:[a-z._-]+|Users|Volumes|Library)(?:/.*)?|[A-Za-z]:/?|[a-z]+://[^@]*")
_EXPRESSION = re.compile(r"[!&*@$:+-]{0,2}[A-Za-z_][\w$]*(?:[(\[<{]|[?!]?\.[A-Za-z_]|->|::)|[-!&*=>|/?)\]}]")
_NAME = re.compile(r"[A-Za-z_]+[\d:]?|[A-Z]\w+(?:Key|Token|Secret)[A-Za-z]*")
_NAMES_A_SECRET = re.compile(r"pass|pwd|secret|token|key|cred|auth", re.IGNORECASE)
_KEYWORD = re.compile(
    r"(?i:none|null|nil|undefined|true|false|required|optional|string|bytes|boolean|number|object|unknown|varchar)"
    r"|(?i:password|passphrase|secret|secretstr|secretbytes|securestring|default|prompt)"
)
_WORDS = re.compile(r"[a-z]+(?:[_.-][a-z]+)+|[A-Z]+(?:_[A-Z]+)+")


class Value(NamedTuple):
    text: str
    span: Span
    is_quoted: bool
    ends_line: bool

    @property
    def is_placeholder(self) -> bool:
        text = self.text
        if (
            self.is_quoted
            and text[0] in "+,.;&)] "
            and (text[-1] in "+(,=: " or not self.is_mixed)
            and not self._is_base64
        ):
            return True  # the quote closed a string, as in "token="+encode(value)+"&"
        if not self.is_quoted and text.startswith(_OPENING):
            return True
        return any(pattern.fullmatch(text) for pattern in (_PLACEHOLDER, _PATH, _KEYWORD))

    @property
    def is_expression(self) -> bool:
        """Such as ``form.password`` or ``read()``."""
        return not self.is_quoted and bool(_EXPRESSION.match(self.text)) and not self._is_base64

    @property
    def is_name(self) -> bool:
        """Such as ``password2``, ``DEFAULT_LOGIN`` or ``auth.login.label``."""
        text = self.text
        return bool(_WORDS.fullmatch(text) or (_NAME.fullmatch(text) and _NAMES_A_SECRET.search(text)))

    @property
    def is_mixed(self) -> bool:
        """One of its words has a digit or a sign beside its letters."""
        return bool(re.search(r"[A-Za-z][\d!@#$%^&*+]|[\d!@#$%^&*+][A-Za-z]", self.text))

    @property
    def _is_base64(self) -> bool:
        return bool(re.fullmatch(r"[\w+/-]{20,}={0,2}", self.text)) and self.is_mixed and self.text[0] != "-"


def value_at(text: str, at: int) -> Value | None:
    if (found := _VALUE.match(text, at)) is None:
        return None
    kind = next(kind for kind in ("quoted", "curly", "unclosed", "bare") if found[kind])
    return Value(found[kind], found.span(kind), kind in ("quoted", "curly"), bool(_LINE_END.match(text, found.end())))


def whole(text: str, value: Value) -> Span:
    """Only the start of a long value is judged."""
    start, end = value.span
    rest = None if value.is_quoted else _REST.match(text, end)
    return start, rest.end() if rest else end
