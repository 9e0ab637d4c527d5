"""Statements with a row an image. SQLAlchemy's work on each value would cost more than the SQL."""

from collections.abc import Sequence
from itertools import chain

from sqlalchemy import Connection, Table

ROWS_PER_STATEMENT = 500


def placeholders(connection: Connection, count: int) -> str:
    return f"({', '.join(['?' if connection.dialect.paramstyle == 'qmark' else '%s'] * count)})"


def insert_rows(
    connection: Connection,
    table: Table,
    columns: Sequence[str],
    rows: Sequence[Sequence[object]],
    *,
    replacing: bool = False,
) -> None:
    """For values that the driver takes as they are, so no JSON."""
    conflict = ""
    if replacing:
        keys = table.primary_key.columns.keys()
        changes = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in keys)
        conflict = f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {changes}"
    # Not `executemany`, which would wait for the GIL after each row.
    for start in range(0, len(rows), ROWS_PER_STATEMENT):
        part = rows[start : start + ROWS_PER_STATEMENT]
        values = ", ".join([placeholders(connection, len(columns))] * len(part))
        connection.exec_driver_sql(
            f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES {values} {conflict}",
            tuple(chain.from_iterable(part)),
        )
