"""The file: a zip with ``manifest.json``, ``tables/NAME`` and ``files/PART/PATH``.

A table is a run of batches of rows, each in MessagePack after its length in eight bytes.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from samovar.core.errors import SamovarError
from samovar.core.storage.tables import Batch

FORMAT = 1
BLOCK = 2**20
_MANIFEST = "manifest.json"
#: zipfile's ways of saying that a byte is wrong.
_DAMAGE = (BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError, ValueError, KeyError, OverflowError)


class Manifest(msgspec.Struct, kw_only=True, rename="camel"):
    format: int = FORMAT
    version: str
    made_at: datetime
    host: str
    secret_key: str
    folders: dict[str, str]
    files: set[str] = set()
    #: These three are empty in a backup of files alone.
    migrations: set[tuple[str, str]] = set()
    columns: dict[str, list[str]] = {}
    last_ids: dict[str, int] = {}


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self.zip = ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1)

    def add_table(self, table: str, batches: Iterable[Batch]) -> None:
        packed = map(msgspec.msgpack.encode, batches)
        self._add(f"tables/{table}", (len(batch).to_bytes(8) + batch for batch in packed))

    def add_file(self, name: str, blocks: Iterable[bytes]) -> None:
        self._add(f"files/{name}", blocks)

    def add_manifest(self, manifest: Manifest) -> None:
        self._add(_MANIFEST, [msgspec.json.format(msgspec.json.encode(manifest, order="deterministic"))])

    def _add(self, name: str, blocks: Iterable[bytes]) -> None:
        with self.zip.open(name, "w", force_zip64=True) as member:
            member.writelines(blocks)


class Reader:
    def __init__(self, archive: ZipFile) -> None:
        self.zip = archive
        described = archive.read(_MANIFEST)
        if msgspec.json.decode(described, type=dict)["format"] != FORMAT:
            raise SamovarError("backup_too_new", "The backup has a later format.", hint="Upgrade Samovar first.")
        self.manifest = msgspec.json.decode(described, type=Manifest)

    def verify(self) -> None:
        """Read every member to its end, where zipfile compares its checksum."""
        for name in self.manifest.files:
            path = PurePosixPath(name)
            if (
                ".." in path.parts
                or str(path) != name
                or len(path.parts) < 2
                or path.parts[0] not in self.manifest.folders
            ):
                raise ValueError(f"{name!r} lies outside its folder")
            for _ in self.file(name):
                pass
        for table in self.manifest.columns:
            for _ in self.table(table):
                pass

    def table(self, table: str) -> Iterator[Batch]:
        with self.zip.open(f"tables/{table}") as member:
            while size := member.read(8):
                yield msgspec.msgpack.decode(member.read(int.from_bytes(size)))

    def file(self, name: str) -> Iterator[bytes]:
        with self.zip.open(f"files/{name}") as member:
            while block := member.read(BLOCK):
                yield block


@contextmanager
def open_verified(path: Path) -> Iterator[Reader]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise SamovarError("backup_unreadable", f"Cannot read {path}: {error.strerror}.") from None
    with file:
        try:
            reader = Reader(ZipFile(file))
            reader.verify()
        except (*_DAMAGE, msgspec.DecodeError) as error:
            message = f"{path} is damaged, or is no Samovar backup ({str(error)[:200] or 'it ends early'})."
            raise SamovarError("backup_damaged", message, hint="Nothing was changed. Use another copy.") from None
        yield reader
