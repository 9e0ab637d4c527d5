"""What only a database server can do: go away, and come back."""

import pytest

from monitor.config.settings import StreamSettings
from storage import history
from storage.database import Database, StorageError
from storage.records import Spooled
from tests.driver import Driver
from tests.helpers import figures


def test_a_restart_of_the_server_loses_nothing(postgres, postgres_db, scorer, sample):
    images = [Spooled(path.name, 1.0, path.read_bytes()) for path in sample.paths]
    with Database(postgres_db) as database:
        stream = Driver(database, scorer, StreamSettings(http=True, window={"size": 100}))
        stream.source.accept(images[:150])
        stream.step()
        stream.source.accept(images[150:])
        postgres.stop()
        try:
            with pytest.raises(StorageError) as caught:
                stream.step()
        finally:
            postgres.start()
        assert "s3cret" not in str(caught.value)
        stream.expect(*(path.name for path in sample.paths))
        assert figures(stream.windows()) == sample.figures


def test_a_claim_that_was_taken_during_an_outage_stops_the_first_writer(postgres, postgres_db):
    with Database(postgres_db) as first, Database(postgres_db) as second:
        with first.writing() as connection:
            stream = history.ensure_stream(connection, "m", "s")

        def write():
            with first.writing() as connection:
                return history.add_to_totals(connection, stream, lost=1).lost

        with first.claim(stream):
            postgres.stop()
            postgres.start()
            with second.claim(stream):
                for complaint in ("database postgresql://monitor", "another monitor process"):
                    with pytest.raises(StorageError, match=complaint):
                        write()
            assert write() == 1
