"""Filling an empty home and an unused database: from a backup, or from the embedded database."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import DataError, IntegrityError, connection, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.utils import ConnectionHandler
from django.utils import timezone

from samovar.core.audit import audit
from samovar.core.backups.parts import Restored, hooks, parts
from samovar.core.encryption import rekeyed
from samovar.core.errors import Conflict, SamovarError
from samovar.core.identity import caller_for_operator
from samovar.core.models import Installation, Tenant, Worker
from samovar.core.models.workers import SILENCE
from samovar.core.people import find_tenant
from samovar.core.storage import database, schema, tables
from samovar.core.storage.container import Manifest, Reader, open_verified
from samovar.home import write_private

logger = logging.getLogger(__name__)

#: What a home gets from commands that store nothing, and a Codex sign-in.
_NOT_DATA = (
    "host-id",
    "secret.key",
    "local-url",
    "ca-bundle.pem",
    "*.lock",
    "*.sock",
    "broker/*",
    "memory/*",
    "codex/*",
)


def restore(path: Path, *, files_only: bool = False) -> Manifest:
    """Nothing changes until the whole backup has been read and found sound. No file is ever overwritten."""
    with open_verified(path) as backup:
        manifest = backup.manifest
        if unknown := manifest.folders.keys() - parts().keys():
            message = f"The backup has a part that this version lacks: {min(unknown)}."
            raise Conflict("backup_too_new", message, hint="Upgrade Samovar first.")
        if files_only or not manifest.migrations:
            _take_over_files(backup, path)
            return manifest
        schema.refuse_newer(manifest.migrations, "The backup")
        with _filling(lambda: _require_an_empty_home(path)) as finished:
            _adopt_key(manifest.secret_key)
            # Files first, so that a full disk leaves no database that is loaded but not settled in.
            _unpack(backup, hint="Mend that, and run the restore again.")
            _load(manifest.migrations, manifest.columns, manifest.last_ids, backup.table, manifest.secret_key)
            with transaction.atomic():
                transaction.on_commit(finished)
                _finish_restore(manifest, rewound=True)
    return manifest


def move_embedded_database() -> Path:
    """Copy it into PostgreSQL, and return where it was put aside. The home stays as it is."""
    file = settings.EMBEDDED_DATABASE["NAME"]
    if connection.vendor == "sqlite":
        raise SamovarError("no_target", "There is no database to move to.", hint="Set SAMOVAR_DATABASE_URL.")
    if not file.exists():
        raise SamovarError("nothing_to_move", f"There is no embedded database at {file}.", hint="Check SAMOVAR_HOME.")
    source = ConnectionHandler({"default": settings.EMBEDDED_DATABASE})["default"]
    schema.refuse_newer(schema.applied(source), "The embedded database")
    _require_no_server(source)
    own_key = settings.HOME / "secret.key"
    old_key = own_key.read_text().strip() if own_key.exists() else settings.SECRET_KEY
    with _filling(lambda: None) as finished:
        with tables.snapshot(source):
            columns = {table: tables.columns(source, table) for table in tables.names(source)}
            _load(schema.applied(source), columns, tables.last_ids(source), partial(tables.read, source), old_key)
        source.close()
        aside = file.rename(file.with_name(f"samovar-moved-{timezone.now():%Y%m%d-%H%M%S}.db"))
        finished()
    return aside


@contextmanager
def _filling(also_require: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Until the given function is called, a marker keeps every other command away, and lets this one start again."""
    marker = database.restore_marker()
    with database.schema_lock():
        _require_no_server(connection)
        if not database.is_half_filled():
            if not tables.is_unused(connection):
                hint = "Use an empty SAMOVAR_HOME, and on PostgreSQL an empty database. Nothing was changed."
                raise Conflict("not_empty", "The database already holds data, and is never overwritten.", hint=hint)
            also_require()
        write_private(marker, database.address())
        yield marker.unlink


def _require_no_server(target: BaseDatabaseWrapper) -> None:
    if Worker._meta.db_table in tables.names(target):
        with target.cursor() as cursor:
            lately = target.ops.adapt_datetimefield_value(timezone.now() - SILENCE)
            cursor.execute(f"SELECT 1 FROM {Worker._meta.db_table} WHERE seen_at >= %s", [lately])
            if cursor.fetchall():
                hint = f"Stop it. One that was killed is taken for stopped after {SILENCE.seconds} s."
                raise Conflict("server_running", "A server is running on this database.", hint=hint)


def _require_an_empty_home(backup: Path) -> None:
    ignored = [*_NOT_DATA, "samovar.db*"] if connection.vendor == "sqlite" else _NOT_DATA
    settings_files = [Path(value) for name, value in os.environ.items() if fnmatch(name, "SAMOVAR_*_FILE")]
    brought = {path.resolve() for path in [backup, *settings_files, *filter(None, [settings.CA_BUNDLE])]}
    for folder, _, files in os.walk(settings.HOME):
        for path in (Path(folder, file) for file in files):
            name = str(path.relative_to(settings.HOME))
            if not any(fnmatch(name, pattern) for pattern in ignored) and path not in brought:
                hint = "Use an empty SAMOVAR_HOME. To move this home to PostgreSQL, run `samovar movedb`."
                raise Conflict("not_empty", f"The home is not empty: it has {path}.", hint=hint)


def _take_over_files(backup: Reader, path: Path) -> None:
    """For a machine that replaces another, in an installation whose database is well."""
    if connection.vendor == "sqlite":
        hint = "Set SAMOVAR_DATABASE_URL, or restore a whole backup."
        raise SamovarError("no_shared_database", "Files alone are restored only beside a shared database.", hint=hint)
    database.prepare_database()
    _require_an_empty_home(path)
    if Worker.objects.alive().filter(host=backup.manifest.host).exists():
        raise Conflict("host_alive", "The machine that made this backup is still running.", hint="Stop it first.")
    hint = "Mend that, delete gitea/repositories and first-password from this home, and run the restore again."
    _unpack(backup, hint=hint)
    with transaction.atomic():
        _finish_restore(backup.manifest, rewound=False)


def _adopt_key(key: str) -> None:
    """Unless SAMOVAR_SECRET_KEY names one. The stored secrets are then encrypted anew."""
    file = settings.HOME / "secret.key"
    if file.exists() and file.read_text().strip() == settings.SECRET_KEY:
        write_private(file, key)
        settings.SECRET_KEY = key


def _rekeyed(batches: Iterable[tables.Batch], old_key: str) -> Iterable[tables.Batch]:
    if old_key == settings.SECRET_KEY:
        return batches
    return ([[rekeyed(v, old_key) if isinstance(v, str) else v for v in row] for row in batch] for batch in batches)


def _load(
    migrations: schema.Migrations,
    columns: dict[str, list[str]],
    last_ids: dict[str, int],
    rows: Callable[[str], Iterable[tables.Batch]],
    old_key: str,
) -> None:
    """Build the schema that the rows were saved under, fill it, and bring it up to date."""
    _migrate_to(migrations)
    ours, table = tables.names(connection), ""
    try:
        with transaction.atomic():
            tables.clear(connection)
            for table in columns:
                if table in ours:
                    tables.write(connection, table, columns[table], _rekeyed(rows(table), old_key))
                else:
                    logger.warning("the table %s is not Samovar's, and is left out", table)
            tables.continue_ids(connection, last_ids)
    except (DataError, IntegrityError) as error:
        cause = str(error).partition("\n")[0]
        hint = "Mend that row where it came from, and try again."
        raise SamovarError("row_refused", f"The database refuses a row of {table}: {cause}.", hint=hint) from None
    database.migrate()
    Worker.objects.all().delete()
    Installation.note(proof="samovar")


def _migrate_to(wanted: schema.Migrations) -> None:
    if schema.applied() - wanted:
        tables.drop(connection)
    if missing := wanted - schema.applied():
        executor = MigrationExecutor(connection)
        plan = executor.migration_plan(executor.loader.graph.leaf_nodes())
        executor.migrate(None, [step for step in plan if (step[0].app_label, step[0].name) in missing])


def _unpack(backup: Reader, *, hint: str) -> None:
    for name in backup.manifest.files:
        part, _, relative = name.partition("/")
        folder = parts()[part].folder()
        if (path := folder / relative).exists():
            logger.warning("%s is there already, and is kept", path)
            continue
        draft = path.with_name(f".{path.name}.restoring")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.writelines(backup.file(name))
            draft.rename(path)
        except OSError as error:
            raise SamovarError("restore_failed", f"Cannot write {path}: {error.strerror}.", hint=hint) from None


def _finish_restore(manifest: Manifest, *, rewound: bool) -> None:
    for hook in hooks():
        hook(Restored(manifest.host, manifest.folders, rewound, manifest.made_at))
    tenant = find_tenant(Tenant.DEFAULT, create=True)
    by, made_at = caller_for_operator(tenant), manifest.made_at.isoformat()
    audit("backup.restored", tenant, by=by, madeAt=made_at, host=manifest.host, database=rewound)
