"""`INSERT ... ON CONFLICT DO UPDATE`, which SQLAlchemy spells differently for each database."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Insert, Table


def upsert(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Add the rows, each in place of any that has its primary key."""
    if rows:
        connection.execute(upsert_statement(connection.dialect.name, table, tuple(rows[0])), rows)


@cache
def upsert_statement(dialect: str, table: Table, columns: tuple[str, ...]) -> Insert:
    """An insert that updates these columns of any row that has the same primary key."""
    new = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    changes = {name: new.excluded[name] for name in columns if not table.c[name].primary_key}
    statement: Insert = new.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
    return statement
