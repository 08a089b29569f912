"""Whether a text is addressed to the bot."""

import html
import re
from enum import StrEnum

from gitea_agent.messages.rendering import logins_in, prose_of

#: Anyone's comment is parsed, and within the webhook's five seconds.
LONGEST_PARSED = 256_000
# Chinese and Japanese are written without spaces, so their letters and punctuation stand for one.
_UNSPACED = re.compile("[\u2014\u2018\u2019\u201c\u201d\u2026\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")


class Command(StrEnum):
    STOP = "stop"
    RETRY = "retry"
    REJECT = "reject"
    STATUS = "status"
    RESET = "reset"
    PAUSE = "pause"
    RESUME = "resume"
    HELP = "help"


_WORDS = {
    **{each.value: each for each in Command},
    "停止": Command.STOP,
    "重试": Command.RETRY,
    "拒绝": Command.REJECT,
    "状态": Command.STATUS,
    "重置": Command.RESET,
    "暂停": Command.PAUSE,
    "恢复": Command.RESUME,
    "帮助": Command.HELP,
}


def names(text: str, login: str) -> bool:
    """Whether the name is anywhere in the text, even where it does not count."""
    return f"@{login}".lower() in html.unescape(text[:LONGEST_PARSED]).replace("\\", "").lower()


def mentions(text: str, login: str) -> bool:
    """Whether Gitea shows a mention of the bot. One in a quote is another's request, and is not repeated."""
    return names(text, login) and any(
        login.lower() in logins_in(_UNSPACED.sub(" ", prose.text))
        for prose in prose_of(text[:LONGEST_PARSED])
        if not prose.quoted
    )


def command_in(text: str, login: str) -> Command | None:
    """A command is the whole comment, in any emphasis: "@bot stop the leak" is a request."""
    name = re.escape(login).replace("_", r"\\?_")
    said = re.fullmatch(rf"[*_]*+@{name}[\s,:，：/*_`]*+([^\W_]++)[\s.!?。！？*_`]*", text.strip(), re.IGNORECASE)
    command = _WORDS.get(said[1].lower()) if said else None
    return command if command and mentions(text, login) else None
