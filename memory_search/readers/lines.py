"""The lines of a log, plain or zstd, from where an earlier pass stopped, in bounded memory."""

import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
import zstandard

from memory_search.events import CUT, END_CHARACTERS
from memory_search.readers.base import CorruptRecord, Record, UnreadableLog

LONGEST_LINE = 100 * 2**20

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BLOCK = 2**16
_FEED = 2**11  # zstd can expand 32,000 times, and gives all of it at once
_HELD_FOR_CHECKSUM = 4 * 2**20
_FINGERPRINTED = 2**20
_STEP = 2**17
#: In one line. More of them share the characters that so many could keep.
_GIANT_STRINGS = 4

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_CHARACTER_START = re.compile(rb"(?<!\\)\\|(?<=[^\\]{6})[^\x80-\xbf]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_decode = msgspec.json.Decoder().decode


class Position(msgspec.Struct, array_like=True):
    """``offset`` is in the file. In a zstd file it starts a frame, of which ``skip`` bytes of lines have been read."""

    offset: int = 0
    line: int = 0
    skip: int = 0
    skip_checksum: int = 0


class Replaced(Exception):
    """The file does not hold what was read from it before."""


class Lines:
    """Yields each whole line, or the reason why one is lost. ``position`` is always just after the last one."""

    def __init__(self, file: BinaryIO, position: Position) -> None:
        self.file = file
        self.position = position
        #: The file ends in the middle of a line or a frame.
        self.torn = False
        self._pending = bytearray()
        self._length = 0
        self._checksum = 0
        file.seek(0)
        self._compressed = file.read(4) == _ZSTD_MAGIC

    def __iter__(self) -> Iterator[bytes | bytearray | CorruptRecord]:
        return self._unpacked() if self._compressed else self._plain()

    def _plain(self) -> Iterator[bytes | bytearray | CorruptRecord]:
        position = self.position
        while block := self._read(position.offset + self._length, _BLOCK):
            for line, length in self._split(block):
                position.offset += length
                position.line += 1
                yield line
        if self._ends_in_record():
            position.offset += self._length
            yield self._take()

    def _unpacked(self) -> Iterator[bytes | bytearray | CorruptRecord]:
        position = self.position
        skip, checksum = position.skip, 0
        for block, frame_end in self._frames(position.offset):
            if isinstance(block, CorruptRecord):
                self._take()
                skip = 0
                position.offset, position.skip, position.skip_checksum = frame_end, 0, 0
                position.line += 1
                yield block
                continue
            if skip:
                seen, block = block[:skip], block[skip:]
                skip, checksum = skip - len(seen), zlib.crc32(seen, checksum)
                if not skip and checksum != position.skip_checksum:
                    raise Replaced
            for line, length in self._split(block):
                position.skip += length
                position.skip_checksum = self._summed(line, b"\n")
                position.line += 1
                yield line
            if frame_end and not self._length and not skip:
                position.offset, position.skip, position.skip_checksum = frame_end, 0, 0
        if skip:
            raise Replaced
        if not self.torn and self._ends_in_record():
            position.skip += self._length
            line = self._take()
            position.skip_checksum = self._summed(line, b"")
            yield line

    def _summed(self, line: bytes | bytearray | CorruptRecord, end: bytes) -> int:
        if isinstance(line, CorruptRecord):
            return zlib.crc32(end, self._checksum)
        return zlib.crc32(end, zlib.crc32(line, self.position.skip_checksum))

    def _frames(self, offset: int) -> Iterator[tuple[bytes | CorruptRecord, int]]:
        """Blocks of text, each with the offset at which its frame ends, or 0 if that goes on."""
        decompressor = zstandard.ZstdDecompressor()
        while self._read(offset, 1):
            frame, start, held = decompressor.decompressobj(), offset, bytearray()
            try:
                while not frame.eof and (packed := self._read(offset, _FEED)):
                    held += frame.decompress(packed)
                    offset += len(packed) - len(frame.unused_data)
                    if len(held) > _HELD_FOR_CHECKSUM and not frame.eof:
                        yield bytes(held), 0
                        held.clear()
            except zstandard.ZstdError:
                offset = self._next_frame(start + 1)
                yield CorruptRecord("a compressed frame is damaged, and its records are lost"), offset
                continue
            self.torn = not frame.eof
            yield bytes(held), offset if frame.eof else 0

    def _next_frame(self, offset: int) -> int:
        while len(block := self._read(offset, _BLOCK)) >= len(_ZSTD_MAGIC):
            if (found := block.find(_ZSTD_MAGIC)) >= 0:
                return offset + found
            offset += len(block) - len(_ZSTD_MAGIC) + 1
        return offset + len(block)

    def _read(self, offset: int, size: int) -> bytes:
        self.file.seek(offset)
        return self.file.read(size)

    def _split(self, block: bytes) -> Iterator[tuple[bytes | bytearray | CorruptRecord, int]]:
        *lines, rest = block.split(b"\n")
        for line in lines:
            if self._length:
                self._hold(line)
                length = self._length + 1
                yield self._take(), length
            else:
                yield line, len(line) + 1
        self._hold(rest)

    def _hold(self, part: bytes) -> None:
        if not self._length:
            self._checksum = self.position.skip_checksum
        self._checksum = zlib.crc32(part, self._checksum)
        self._length += len(part)
        if self._length <= LONGEST_LINE:
            self._pending += part
        else:
            self._pending.clear()

    def _take(self) -> bytearray | CorruptRecord:
        line, length = self._pending, self._length
        self._pending, self._length = bytearray(), 0
        return line if length <= LONGEST_LINE else CorruptRecord(f"it is longer than {LONGEST_LINE >> 20} MiB")

    def _ends_in_record(self) -> bool:
        """A last line with no line end is still being written, unless its object has closed."""
        if self._length <= LONGEST_LINE and is_blank(self._pending):
            return False
        try:
            parse(self._pending)
        except CorruptRecord:
            self.torn = True
        return not self.torn


def fingerprint(file: BinaryIO, offset: int) -> int:
    """A checksum of the first and the last mebibyte before ``offset``, to tell a grown log from a replaced one."""
    file.seek(0)
    checksum = zlib.crc32(file.read(min(offset, _FINGERPRINTED)))
    start = max(offset - _FINGERPRINTED, min(offset, _FINGERPRINTED))
    file.seek(start)
    return zlib.crc32(file.read(offset - start), checksum)


def is_blank(line: bytes | bytearray) -> bool:
    return not line.startswith(b"{") and not line.strip(b" \t\r\0\xef\xbb\xbf")


def parse(line: bytes | bytearray) -> Record:
    if len(line) > 2 * END_CHARACTERS:
        line = _shortened(line)
    try:
        record = _decode(line)
    except (ValueError, RecursionError):
        record = _parse_leniently(line)
    if not isinstance(record, dict):
        raise CorruptRecord("it is not a JSON object")
    return record


def parse_file(path: Path) -> Record:
    """A file that is one record."""
    if not path.is_file() and path.exists():
        raise UnreadableLog("it is not a regular file")
    if path.stat().st_size > LONGEST_LINE:
        raise UnreadableLog(f"it is one record of more than {LONGEST_LINE >> 20} MiB")
    if (content := path.read_bytes()).startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UnreadableLog("it is UTF-16, and a log is UTF-8")
    try:
        return parse(content)
    except CorruptRecord as error:
        raise UnreadableLog(f"{error}, and may be half-written") from None


def _parse_leniently(line: bytes | bytearray) -> object:
    """For a byte order mark, NULs, lone surrogates and stray bytes, none of which should cost the record."""
    try:
        value = json.loads(line.strip(b"\0").decode("utf-8-sig", errors="replace"), strict=False)
        return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    except RecursionError:
        raise CorruptRecord("it is nested too deeply") from None
    except ValueError:
        raise CorruptRecord("it is not valid JSON") from None


def _shortened(line: bytes | bytearray) -> bytes | bytearray:
    """The line without the middle of its giant strings, which could take four times their size once decoded."""
    giants = [string.span() for string in _STRING.finditer(line) if string.end() - string.start() > 4 * _STEP]
    crowded = len(giants) > _GIANT_STRINGS and len(line) > _GIANT_STRINGS * 2 * END_CHARACTERS
    wanted = END_CHARACTERS * _GIANT_STRINGS // len(giants) if crowded else END_CHARACTERS
    view, parts, kept = memoryview(line), [], 0
    for start, end in giants:
        if end - start > 2 * wanted:
            head, tail = _past(line, start + 1, end - 1, wanted), _past(line, end - 1, start + 1, wanted)
            if head < tail:
                parts += [view[kept:head], memoryview(CUT.encode())]
                kept = tail
    return b"".join([*parts, view[kept:]]) if parts else line


def _past(line: bytes | bytearray, start: int, goal: int, characters: int) -> int:
    """Where a character begins that is at least so many from ``start`` in a string, in the direction of ``goal``."""
    step, at = _STEP if goal > start else -_STEP, start
    for near in range(start + step, goal, step):
        if found := _CHARACTER_START.search(line, near, min(near + _STEP, max(start, goal))):
            passed, at = line[min(at, found.start()) : max(at, found.start())], found.start()
            try:
                characters -= len(json.loads(f'"{passed.decode(errors="replace")}"', strict=False))
            except ValueError:
                characters -= len(passed)
            if characters <= 0:
                return at
    return goal
