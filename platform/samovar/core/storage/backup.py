"""Taking a backup, while the server runs."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from django.conf import settings
from django.db import connection
from django.utils import timezone

from samovar import __version__
from samovar.core.backups.parts import Saved, parts
from samovar.core.errors import SamovarError
from samovar.core.storage import tables
from samovar.core.storage.container import BLOCK, Manifest, Writer
from samovar.core.storage.schema import applied, shipped

logger = logging.getLogger(__name__)

UPGRADE_BACKUPS_KEPT = 3


def back_up(target: Path, *, database: bool = True) -> Manifest:
    """``target`` appears whole or not at all, and only its owner can read it."""
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            draft = Path(folder, "draft")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                manifest = _write(file, database=database)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        ours = not error.filename or f".{target.name}." in str(error.filename)
        failure = f"Cannot write {target}" if ours else f"Cannot back up {error.filename}"
        raise SamovarError("backup_failed", f"{failure}: {error.strerror}.", hint="No backup was made.") from None
    return manifest


def back_up_before_upgrade() -> None:
    """Named for the schema that it precedes, so that a second try at a failed upgrade keeps the first backup."""
    schema = hashlib.sha256(repr(sorted(shipped())).encode()).hexdigest()[:8]
    target = settings.HOME / "backups" / f"before-{__version__}-{schema}.zip"
    if target.exists() or tables.is_unused(connection):
        return
    target.parent.mkdir(exist_ok=True)
    back_up(target)
    logger.info("upgrading the database; it was saved first, in %s", target)
    for old in sorted(target.parent.glob("before-*.zip"), key=os.path.getmtime)[:-UPGRADE_BACKUPS_KEPT]:
        old.unlink()


def _write(file: IO[bytes], *, database: bool) -> Manifest:
    """Rows, then files, then ids. A file is there before a row names it, and an id is given before a file has it."""
    folders = {name: str(part.folder()) for name, part in parts().items()}
    manifest = Manifest(
        version=__version__,
        made_at=timezone.now(),
        host=settings.HOST_ID,
        secret_key=settings.SECRET_KEY,
        folders=folders,
    )
    writer = Writer(file)
    with writer.zip:
        if database:
            with tables.snapshot(connection):
                manifest.migrations = applied()
                for table in tables.names(connection):
                    manifest.columns[table] = tables.columns(connection, table)
                    writer.add_table(table, tables.read(connection, table))
        for part_name, part in parts().items():
            for saved in part.files():
                if (name := f"{part_name}/{saved.path.relative_to(part.folder())}") not in manifest.files:
                    with suppress(FileNotFoundError):  # it has gone since it was listed
                        writer.add_file(name, _blocks(saved))
                        manifest.files.add(name)
        if database:
            manifest.last_ids = tables.last_ids(connection)
        writer.add_manifest(manifest)
    return manifest


def _blocks(saved: Saved) -> Iterator[bytes]:
    if saved.content is not None:
        yield saved.content
        return
    with saved.path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size if saved.size is None else saved.size
        while block := file.read(min(BLOCK, size - file.tell())):
            yield block
