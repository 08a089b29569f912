"""Whether a text is addressed to the bot."""

import re
from enum import StrEnum

from markdown_it import MarkdownIt

#: Anyone's comment is parsed, and within the webhook's five seconds.
LONGEST_PARSED = 256_000
# Only the rules that tell prose from quotes and code. The others add nothing, and some are slow on odd input.
_MARKDOWN = MarkdownIt("zero", {"html": True}).enable(
    ["blockquote", "code", "fence", "html_block", "list", "backticks", "html_inline", "escape", "newline"]
)
_LITERAL_TAG = re.compile(r"<(/?)(?:code|pre|blockquote|q)\b", re.IGNORECASE)


class Command(StrEnum):
    STOP = "stop"
    RETRY = "retry"
    STATUS = "status"
    RESET = "reset"
    HELP = "help"


_WORDS = {
    **{each.value: each for each in Command},
    "停止": Command.STOP,
    "重试": Command.RETRY,
    "状态": Command.STATUS,
    "重置": Command.RESET,
    "帮助": Command.HELP,
}


def names(text: str, login: str) -> bool:
    """Whether the name is anywhere in the text, even where it does not count."""
    return f"@{login}".lower() in text.lower()


def mentions(text: str, login: str) -> bool:
    """Whether the bot is named in the writer's own prose. Chinese may touch the name; a longer login is another's."""
    if not names(text, login):
        return False
    mention = re.compile(rf"(?<![\w./@-])@{re.escape(login)}(?![\w-]|[./]\w)", re.ASCII | re.IGNORECASE)
    quoted = 0
    for block in _MARKDOWN.parse(text[:LONGEST_PARSED]):
        quoted += block.nesting if block.tag == "blockquote" else 0
        literal = 0
        for span in [] if quoted else block.children or []:
            if span.type == "html_inline" and (tag := _LITERAL_TAG.match(span.content)):
                literal = max(0, literal + (-1 if tag[1] else 1))
            elif span.type == "text" and not literal and mention.search(span.content):
                return True
    return False


def command_in(text: str, login: str) -> Command | None:
    """A command is the whole comment: "@bot stop the leak" is a request."""
    said = re.fullmatch(rf"@{re.escape(login)}[\s,:，：/]*+(\w+)[\s.!?。！？]*", text.strip(), re.IGNORECASE)
    return _WORDS.get(said[1].lower()) if said else None
