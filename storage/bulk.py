"""Statements with a row an image. SQLAlchemy's work on each value would cost more than the SQL."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import Any

from sqlalchemy import Connection, Table

HASHES_PER_QUERY = 1000
ROWS_PER_STATEMENT = 50
"""With one, the driver would wait for the GIL after each row. It keeps a statement of each size."""


def _placeholders(connection: Connection, count: int) -> str:
    return f"({', '.join(['?' if connection.dialect.paramstyle == 'qmark' else '%s'] * count)})"


def insert_rows(
    connection: Connection,
    table: Table,
    columns: Sequence[str],
    rows: Sequence[Sequence[object]],
    *,
    replacing: bool = False,
    at_once: int = ROWS_PER_STATEMENT,
) -> None:
    """For values that the driver takes as they are, so no JSON."""
    conflict = ""
    if replacing:
        keys = table.primary_key.columns.keys()
        changes = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in keys)
        conflict = f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {changes}"
    parts = (rows[start : start + at_once] for start in range(0, len(rows), at_once))
    for size, alike in groupby(parts, len):
        values = ", ".join([_placeholders(connection, len(columns))] * size)
        connection.exec_driver_sql(
            f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES {values} {conflict}",
            [tuple(chain.from_iterable(part)) for part in alike],
        )


def rows_by_hash(
    connection: Connection, selection: str, stream_id: int, hashes: Sequence[bytes]
) -> Iterator[Sequence[Any]]:
    """What a `SELECT ... FROM` finds among a stream's rows that have one of these as `key_hash`."""
    for start in range(0, len(hashes), HASHES_PER_QUERY):
        part = hashes[start : start + HASHES_PER_QUERY]
        yield from connection.exec_driver_sql(
            f"{selection} WHERE stream_id = {_placeholders(connection, 1)} "
            f"AND key_hash IN {_placeholders(connection, len(part))}",
            (stream_id, *part),
        ).all()
