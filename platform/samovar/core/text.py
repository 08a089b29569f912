"""Bounds on text that came from outside."""


def storable(text: str) -> str:
    """PostgreSQL stores no NUL, and UTF-8 has no lone surrogate."""
    return text.replace("\0", "").encode(errors="replace").decode()


def shorten(text: str, limit: int) -> str:
    """The start and the end of a long text, with a line that says how much is missing between them."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def printable(text: str) -> str:
    """Text that cannot move the cursor or otherwise command a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
