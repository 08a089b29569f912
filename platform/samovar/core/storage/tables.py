"""Rows out of one database and into another, by introspection, so that it works on any version's schema.

In between, each value has the form in which SQLite stores it. PostgreSQL's ``COPY`` reads that form too.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import Any
from uuid import UUID

from django.core.management.color import no_style
from django.db import OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper as Database

Batch = Sequence[Sequence[Any]]

#: Rows of the session archive reach half a megabyte.
_ROWS_AT_ONCE = 100
_PORTABLE: dict[type, Callable[[Any], Any]] = {
    datetime: lambda time: str(time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time),
    date: date.isoformat,
    UUID: lambda value: value.hex,
}
#: The rows that a database has before anyone has used it: so many, or any number.
_GIVEN = {
    "core_tenant": 1,
    **dict.fromkeys(["core_installation", "core_worker", "django_content_type", "auth_permission"]),
}


def names(database: Database) -> list[str]:
    return [name for name in database.introspection.table_names() if name != "django_migrations"]


def columns(database: Database, table: str) -> list[str]:
    with database.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {database.ops.quote_name(table)} LIMIT 0")
        return [column[0] for column in cursor.description]


def is_unused(database: Database) -> bool:
    with database.cursor() as cursor:
        for table in names(database):
            if (given := _GIVEN.get(table, 0)) is not None:
                cursor.execute(f"SELECT 1 FROM {database.ops.quote_name(table)} LIMIT 1 OFFSET {given}")
                if cursor.fetchall():
                    return False
    return True


@contextmanager
def snapshot(database: Database) -> Iterator[None]:
    """All reads see one moment, and hold up no writer. On SQLite, ``atomic`` would take the write lock."""
    database.cursor().execute("BEGIN" if database.vendor == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ")
    began_on = database.connection
    try:
        yield
        if database.connection is not began_on:
            raise OperationalError("the connection was lost, and with it the snapshot")
    finally:
        if database.connection:
            database.connection.rollback()


def read(database: Database, table: str) -> Iterator[Batch]:
    with database.chunked_cursor() as cursor:
        cursor.execute(f"SELECT * FROM {database.ops.quote_name(table)}")
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            yield [[_PORTABLE[type(v)](v) if type(v) in _PORTABLE else v for v in row] for row in rows]


def write(database: Database, table: str, columns: list[str], batches: Iterable[Batch]) -> None:
    quote = database.ops.quote_name
    target = f"{quote(table)} ({', '.join(map(quote, columns))})"
    with database.cursor() as cursor, database.wrap_database_errors:
        if database.vendor == "sqlite":
            for batch in batches:
                cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(columns))})", batch)
        else:
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for batch in batches:
                    for row in batch:
                        copy.write_row(row)


def clear(database: Database) -> None:
    for statement in database.ops.sql_flush(no_style(), names(database)):
        database.cursor().execute(statement)


def drop(database: Database) -> None:
    with database.schema_editor() as editor:
        for table in database.introspection.table_names():
            editor.execute(editor.sql_delete_table % {"table": database.ops.quote_name(table)})


def last_ids(database: Database) -> dict[str, int]:
    """The highest id that each table has given out. Its row may be gone while a file or a log still names it."""
    with database.cursor() as cursor:
        if database.vendor == "sqlite":
            cursor.execute("SELECT name, seq FROM sqlite_sequence")
            return dict(cursor.fetchall())
        found = {}
        for table, sequence in _sequences(database).items():
            cursor.execute(f"SELECT last_value FROM {database.ops.quote_name(sequence)}")
            found[table] = cursor.fetchone()[0]
        return found


def continue_ids(database: Database, ids: dict[str, int]) -> None:
    with database.cursor() as cursor:
        if database.vendor == "sqlite":
            for table in set(names(database)) & set(ids):
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
                cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, ids[table]])
        else:
            for table, sequence in _sequences(database).items():
                if ids.get(table):
                    cursor.execute("SELECT setval(%s, %s)", [database.ops.quote_name(sequence), ids[table]])


def _sequences(database: Database) -> dict[str, str]:
    with database.cursor() as cursor:
        found = [each for table in names(database) for each in database.introspection.get_sequences(cursor, table)]
    return {each["table"]: each["name"] for each in found}
