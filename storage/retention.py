"""Prunes old images' rows and thumbnails. Window results, the ledger and labels are kept."""

import time
from itertools import takewhile

from sqlalchemy import Connection, Table, delete, select

from storage.records import Stream
from storage.tables import pruned, windows
from storage.upsert import upsert

WINDOWS_AT_ONCE = 40


def pruned_up_to(connection: Connection, stream: Stream, table: Table) -> int:
    """The last window whose rows in `table` are gone, or 0."""
    query = select(pruned.c.window_id).filter_by(stream_id=stream.id, kind=table.name)
    return connection.scalar(query) or 0


def prune(connection: Connection, stream: Stream, table: Table, before: float) -> int:
    """Remove the rows of a few windows that were scored before then. Returns how many windows."""
    unpruned = select(windows.c.id).filter_by(stream_id=stream.id)
    unpruned = unpruned.where(windows.c.id > pruned_up_to(connection, stream, table))
    # A window that a wrong clock dated in the future is pruned with the next old window after it.
    dated = unpruned.add_columns(windows.c.scored_at).where(windows.c.scored_at <= time.time())
    rows = connection.execute(dated.order_by(windows.c.id).limit(WINDOWS_AT_ONCE)).all()
    old = [row.id for row in takewhile(lambda row: row.scored_at < before, rows)]
    if old:
        going = unpruned.where(windows.c.id <= old[-1])
        connection.execute(delete(table).where(table.c.window_id.in_(going)))
        place = {"stream_id": stream.id, "kind": table.name, "window_id": old[-1]}
        upsert(connection, pruned, [place])
    return len(old)
