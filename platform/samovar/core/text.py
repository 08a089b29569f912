"""Bounds on text that came from outside."""


def storable(text: str) -> str:
    """PostgreSQL stores no NUL, and UTF-8 has no lone surrogate."""
    return text.replace("\0", "").encode(errors="replace").decode()


def shorten(text: str, limit: int, gap: str = "") -> str:
    """The start and the end of a long text. Between them is ``gap``, within the limit, or else how much is missing."""
    if len(text) <= limit:
        return text
    tail = (limit - len(gap)) // 2
    head = limit - len(gap) - tail
    return text[:head] + (gap or f"\n[… {len(text) - limit:,} characters left out …]\n") + text[-tail:]


def printable(text: str) -> str:
    """Text that cannot move the cursor or otherwise command a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
