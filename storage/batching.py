"""Inserts many rows quickly, by putting several in each statement.

SQLAlchemy Core builds the SQL, once, and the rows go to the driver as they are. A plain
`connection.execute(insert, rows)` sends one row at a time, and waits for the GIL after each while
the scoring threads run. For windows of 500, that slowed a LeNet daemon from 128 to 138
microseconds an image, and doubled the time to store a window in PostgreSQL.
"""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any

from sqlalchemy import Connection, Insert, bindparam

ROWS_PER_STATEMENT = 50


def execute_batched(
    connection: Connection,
    insert: Insert,
    rows: Sequence[Sequence[object]],
    at_once: int = ROWS_PER_STATEMENT,
) -> None:
    """Each row has a value for every column but `id`, in the table's order, and no JSON.

    Build `insert` once, since its SQL is cached by its identity.
    """
    whole = len(rows) - len(rows) % at_once
    for size, part in ((at_once, rows[:whole]), (len(rows) - whole, rows[whole:])):
        if part:
            batches = [tuple(chain(*part[at : at + size])) for at in range(0, len(part), size)]
            connection.exec_driver_sql(_sql(connection.dialect.name, insert, size), batches)


@cache
def _sql(dialect: str, insert: Insert, size: int) -> str:
    names = [each.name for each in insert.table.c if each.name != "id"]
    values: list[dict[str, Any]] = [
        {name: bindparam(f"{name}_{row}") for name in names} for row in range(size)
    ]
    # Positional placeholders, where PostgreSQL's default is named ones.
    style = "qmark" if dialect == "sqlite" else "format"
    positional = import_module(f"sqlalchemy.dialects.{dialect}").dialect(paramstyle=style)
    return str(insert.values(values).compile(dialect=positional))
