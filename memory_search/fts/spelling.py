"""One spelling for what people type in several. A character becomes one character, so every offset stays."""

import re
import unicodedata
from functools import cache

from anyascii import anyascii
from opencc import OpenCC

from memory_search.fts.tokenizer import CJK_RUN, fold

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_MARKS = {**dict.fromkeys("\u2018\u2019\u02bc", "'"), **dict.fromkeys("\u201c\u201d", '"')}
_MARKS |= dict.fromkeys("\u2010\u2011\u2013\u2212", "-")
_LAST_LATIN = "\u024f"


class _Table(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character, result = chr(code), ""
        while result != character:
            result, character = character, _simpler(character)
        self[code] = result
        return result


_table = _Table()


def plain(text: str) -> str:
    """Without accents, full-width forms, curly quotes and traditional Chinese. Letter case stays."""
    return text if text.isascii() else _NOT_ASCII.sub(lambda run: run[0].translate(_table), text)


def loose(text: str) -> str:
    """As texts and queries are compared."""
    return fold(plain(text))


def composed(text: str) -> str:
    """macOS writes the accent of a file's name as a character of its own."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def _simpler(character: str) -> str:
    if character in _MARKS:
        return _MARKS[character]
    if (usual := unicodedata.normalize("NFKC", character)) != character and len(usual) == 1:
        return usual
    if CJK_RUN.match(character):
        simpler = _to_simplified().convert(character)
    elif character.isalpha():
        simpler = anyascii(character) if character <= _LAST_LATIN else unicodedata.normalize("NFD", character)[0]
    else:
        return character
    return simpler if len(simpler) == 1 else character


@cache
def _to_simplified() -> OpenCC:
    return OpenCC("t2s")
