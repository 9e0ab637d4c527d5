"""Selects stored histories by the names of their model and stream."""

from monitor.common.errors import MonitorError, some
from storage.database import Database
from storage.history import list_streams
from storage.records import Stream


def select_histories(database: Database, model: str | None, stream: str | None) -> list[Stream]:
    with database.reading() as connection:
        stored = list_streams(connection)
    chosen = [
        each for each in stored if model in (None, each.model) and stream in (None, each.stream)
    ]
    if not chosen:
        names = some(sorted({f"{each.model}/{each.stream}" for each in stored})) or "none"
        raise MonitorError(f"no such model and stream in {database.name}; it has {names}")
    return chosen
