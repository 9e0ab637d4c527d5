"""A stream with a real source and database, stepped by the test."""

import time

from sqlalchemy import select

from monitor.backfill.dating import Dating
from monitor.backfill.listing import list_all
from monitor.backfill.run import Backfill
from monitor.config.settings import StreamSettings
from monitor.daemon.outbox import Outbox
from monitor.daemon.pipeline import Pipeline, Shared
from monitor.sources.archives.containers import Opener
from monitor.sources.live.kinds import kind_of
from monitor.sources.live.watch import QUIET_SECONDS
from storage import bundles, history, tables
from tests.helpers import wait_for


def backfill(database, scorer, *paths, dating=None, fps=1, **settings):
    dating = dating or Dating()
    run = Backfill(database, scorer, "m", "s", StreamSettings(**settings), dating).run
    return run(list_all(list(map(str, paths)), Opener(fps, dating.zone)))


def stored_windows(database, added):
    with database.reading() as connection:
        return list(history.all_windows(connection, added.stream))


class Driver:
    def __init__(self, database, scorer, settings):
        self._database = database
        with database.writing() as connection:
            bundles.save(connection, scorer.facts)
            stream = history.ensure_stream(connection, "m", "s")
        shared = Shared(database, Outbox(["log"], "http://localhost/"), 12)
        source = kind_of("m/s", settings).open
        self.pipeline = Pipeline(shared, stream, scorer, settings, source)
        self.source = self.pipeline.source

    @property
    def totals(self):
        return self.pipeline.report().snapshot.stream

    def windows(self):
        with self._database.reading() as connection:
            return list(history.all_windows(connection, self.totals))

    def run_until(self, condition):
        wait_for(lambda: self.step() or condition())

    def step(self):
        self.pipeline.source.maintain()
        while self.pipeline.step():
            pass

    def run_for(self, seconds=3 * QUIET_SECONDS):
        deadline = time.monotonic() + seconds
        wait_for(lambda: self.step() or time.monotonic() > deadline)

    def rows(self, *columns):
        with self._database.reading() as connection:
            return connection.execute(select(*columns)).all()

    def expect(self, *keys, unreadable=()):
        """Exactly these are stored, and nothing more follows."""

        def stored():
            rows = self.rows(tables.images.c.key, tables.images.c.error.is_not(None))
            return sorted(map(tuple, rows))

        expected = sorted([(key, False) for key in keys] + [(key, True) for key in unreadable])
        wait_for(lambda: self.step() or len(stored()) >= len(expected))
        self.run_for()
        assert stored() == expected
        wait_for(lambda: self.step() or self.pipeline.report().backlog == 0)

    def paged(self):
        messages = self.rows(tables.notifications.c.payload)
        return [message["status"] for (message,) in messages if message["rule"] == "accuracy_drop"]
