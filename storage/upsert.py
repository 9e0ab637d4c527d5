"""`INSERT ... ON CONFLICT`, which SQLAlchemy spells apart for each kind of database."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Table


def upsert(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Add the rows, each in place of any that has its primary key."""
    if rows:
        new = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)
        changes = {name: new.excluded[name] for name in rows[0] if not table.c[name].primary_key}
        connection.execute(
            new.on_conflict_do_update(index_elements=table.primary_key, set_=changes), rows
        )
