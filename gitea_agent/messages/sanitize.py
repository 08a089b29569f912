"""Makes the agent's text safe to post in the bot's name."""

import re
from collections.abc import Callable, Iterable

from markdown_it import MarkdownIt

from gitea_agent.messages.rendering import logins_in, prose_of
from samovar.core.masking import mask_keys
from samovar.core.text import storable

ZERO_WIDTH_SPACE = "\u200b"
_BLOCKS = MarkdownIt("commonmark").disable("inline")
_SPAN = re.compile(r"(?<![\\`])`[^`|]+`(?!`)")
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?P<name>[\w-][\w./-]*)", re.ASCII)
# Gitea acts on a keyword only if exactly one space parts it from the reference.
_CLOSING = re.compile(
    r"(?i:(?<![a-z])(?P<keyword>close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?):? "
    r"(?=(?:[\w.-]+/[\w.-]+)?[#!]\d|https?://))"
)
_ACTIVE = re.compile(f"{_MENTION.pattern}|{_CLOSING.pattern}", re.ASCII)
_SPAN_OR_ACTIVE = re.compile(f"{_SPAN.pattern}|{_ACTIVE.pattern}", re.ASCII)
_AT_SIGN = re.compile(r"(?:@|&commat;|&#0*64(?!\d);?|&#[xX]0*40(?![\da-fA-F]);?)(?=[\w&\\<-])", re.ASCII)
_WHOLE_NAME = re.compile(r"[\w./-]++(?![&\\<])", re.ASCII)
_SWALLOWING = re.compile(
    r"<(?P<end>/)?(?P<details>details)\b|<(?:script|style|textarea|title|iframe|no(?:script|embed|frames?|style)"
    r"|xmp|plaintext|object|frameset|template)(?![\w:@.-])|<[?]|<![A-Z\[]",
    re.IGNORECASE,
)
# Only one with a real id could pass for the host's own.
_MARKER = re.compile(r"<!-- (?=samovar:\w+ (?:task=)?[0-9a-f-]{32})")


def safe_comment(text: str, *, may_ping: Iterable[str] = (), secrets: Iterable[str] = ()) -> str:
    """No secret, no marker, no notification of anyone but ``may_ping``, and no keyword that closes an issue."""
    allowed = {login.lower() for login in may_ping}

    def quieten(found: re.Match[str]) -> str:
        if found["keyword"]:
            return f"{found[0]} "
        name = found["name"]
        return found[0] if not name or name.rstrip(".").lower() in allowed else f"@{ZERO_WIDTH_SPACE}{name}"

    def part(sign: re.Match[str]) -> str:
        name = _WHOLE_NAME.match(sign.string, sign.end())
        return sign[0] if name and name[0].rstrip(".").lower() in allowed else f"{sign[0]}{ZERO_WIDTH_SPACE}"

    text = re.sub(r"\r\n?", "\n", safe_code(text, secrets=secrets))
    if (last := _BLOCKS.parse(f"{text}\n\nend")[-1]).type == "fence":  # left open, it would swallow what the host adds
        text += f"\n{last.markup}"
    text = _closed(text)
    lines = text.split("\n")
    in_code = lines_of_code(text)
    # Gitea acts on nothing in code. But one stray backtick can turn what looks like code into prose.
    stray = any("`" in _SPAN.sub("", line) for number, line in enumerate(lines) if number not in in_code)
    pattern = _ACTIVE if stray else _SPAN_OR_ACTIVE
    lines = [line if number in in_code else pattern.sub(quieten, line) for number, line in enumerate(lines)]
    # A name can also be spelt with entities, or stand in what only looks like code, such as backticks within HTML.
    for spared in (in_code, set()):
        text = "\n".join(lines)
        if not _AT_SIGN.search(text) or _named_in(text) <= allowed:
            break
        lines = [line if number in spared else _AT_SIGN.sub(part, line) for number, line in enumerate(lines)]
    return "\n".join(lines)


def _closed(text: str) -> str:
    """HTML that is left open would hide what the host adds, as a code block would."""
    if "<" not in text:
        return text
    depth = 0

    def close(found: re.Match[str]) -> str:
        nonlocal depth
        if found["details"]:
            depth = max(0, depth + (-1 if found["end"] else 1))
            return found[0]
        return f"&lt;{found[0][1:]}"

    text = outside_code(text, _SWALLOWING, close)
    if text.rfind("<!--") > text.rfind("-->"):
        text = outside_code(text, re.compile("<!--"), lambda found: "&lt;!--")
    return text + "\n\n</details>" * min(depth, 100)


def safe_commit_message(text: str, *, secrets: Iterable[str] = ()) -> str:
    """The same for a commit message, which notifies nobody, and in which Gitea knows no code."""
    return _CLOSING.sub(r"\g<0> ", re.sub(r"\r\n?", "\n", safe_code(text, secrets=secrets)))


def safe_code(code: str, *, secrets: Iterable[str] = ()) -> str:
    """The same for what goes into a code block."""
    return _MARKER.sub(f"<!-- {ZERO_WIDTH_SPACE}", mask_keys(storable(code), secrets))


def outside_code(text: str, pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str]) -> str:
    """Replace the matches that begin in no code block and in no code span."""

    def in_line(line: str) -> str:
        spans = {place for span in _SPAN.finditer(line) for place in range(*span.span())}
        return pattern.sub(lambda found: found[0] if found.start() in spans else replacement(found), line)

    text = re.sub(r"\r\n?", "\n", text)
    in_code = lines_of_code(text)
    return "\n".join(line if number in in_code else in_line(line) for number, line in enumerate(text.split("\n")))


def _named_in(text: str) -> set[str]:
    """A Samovar bot also answers to a name that Chinese or Japanese touches, which Gitea does not link."""
    return {login for prose in prose_of(text) for login in logins_in(re.sub(r"[^\x00-\x7f]", " ", prose.text))}


def lines_of_code(text: str) -> set[int]:
    blocks = [block for block in _BLOCKS.parse(text) if block.type in ("fence", "code_block")]
    return {number for block in blocks for number in range(*block.map or (0, 0))}
