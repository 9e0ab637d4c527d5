import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from storage import history, ledger
from storage.database import MIGRATIONS, Database, StorageError
from storage.records import ImageResult, LedgerEntry
from storage.tables import REVISION, metadata
from tests.helpers import window_result

ROWS = [ImageResult("a.png", 1.0, "cat")]


@pytest.fixture
def stream(database):
    with database.writing() as connection:
        return history.ensure_stream(connection, "m", "s")


def test_the_migrations_build_the_schema_in_the_code(database):
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == REVISION
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_window_comes_back_as_it_was_stored(database, stream):
    with database.writing() as connection:
        history.add_window(connection, stream, window_result(), ROWS)
        totals = history.add_window(connection, stream, window_result(None, images=3), ROWS)
        assert history.latest_window(connection, stream) == window_result(None, images=3)
        assert history.latest_window(connection, stream, with_estimate=True) == window_result()
    assert (totals.windows, totals.scored) == (2, 503)


def test_a_failed_transaction_leaves_nothing(database, stream):
    def fail_midway():
        with database.writing() as connection:
            ledger.record(connection, stream, {"a.png": LedgerEntry(1, 2, 3, True)})
            history.add_window(connection, stream, window_result(), ROWS)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    with database.reading() as connection:
        assert ledger.look_up(connection, stream, ["a.png"]) == {}
        assert history.latest_window(connection, stream) is None


def test_writers_take_turns(db, stream):
    def write(_):
        with Database(db) as own:
            for _ in range(10):
                with own.writing() as connection:
                    history.list_streams(connection)
                    totals = history.add_window(connection, stream, window_result(), ROWS)
        return totals.windows

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(write, range(4))) == 40


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("CREATE TABLE alembic_version AS SELECT '9999' version_num", "schema 9999"),
        ("CREATE TABLE invoices (id)", "not a monitor database"),
    ],
)
def test_a_newer_or_foreign_database_is_refused_untouched(tmp_path, script, complaint):
    path = tmp_path / "other.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    before = path.read_bytes()
    with pytest.raises(StorageError, match=complaint):
        Database(str(path))
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "url", ["mysql://user:s3cret@db/x", "sqlite://", "a b://s3cret", "sqlite://x.db"]
)
def test_a_url_that_cannot_be_used_is_refused_without_its_password(url):
    with pytest.raises(StorageError, match="sqlite:///PATH") as caught:
        Database(url)
    assert "s3cret" not in str(caught.value)
