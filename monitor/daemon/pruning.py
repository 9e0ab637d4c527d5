"""Retention. It works in small transactions, with rests between, so that scoring can write too."""

import time
from collections.abc import Callable, Collection
from functools import partial

from sqlalchemy import Connection

from monitor.settings import RetentionSettings
from storage import history, ledger, retention, tables
from storage.database import Database

LEDGER_ROWS, REST_SECONDS = 20_000, 0.2


def prune(
    database: Database,
    own_ids: Collection[int],
    settings: RetentionSettings,
    stopping: Callable[[], bool],
) -> None:
    """Our own streams and their backfills. Another daemon's may be kept for longer."""
    with database.reading() as connection:
        streams = history.list_streams(connection)
    own = {(each.model, each.stream) for each in streams if each.id in own_ids}
    now, ages = (
        time.time(),
        {tables.images: settings.images, tables.thumbnails: settings.thumbnails},
    )
    steps: list[Callable[[Connection], int]] = [partial(ledger.forget, now=now, most=LEDGER_ROWS)]
    steps += [
        partial(retention.prune, stream=stream, table=table, before=now - age)
        for stream in streams
        for table, age in ages.items()
        if age and (stream.model, stream.stream) in own
    ]
    for step in steps:
        while not stopping():
            with database.writing() as connection:
                if not step(connection):
                    break
            time.sleep(REST_SECONDS)
