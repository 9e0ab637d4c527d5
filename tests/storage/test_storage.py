import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from hashlib import sha256

import psutil
import pytest
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy import create_engine, text

from storage import alerting, history, ledger, spool
from storage.database import MIGRATIONS, Database, StorageError
from storage.records import AlertState, ImageResult, LedgerEntry, Spooled
from storage.tables import REVISION, metadata
from tests.helpers import free_port, window_result

ROWS = [ImageResult("a.png", 1.0, "cat")]


@pytest.fixture
def db(either_db):
    """Every test here that uses a database runs on both kinds."""
    return either_db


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
    "url",
    [
        "mysql://user:s3cret@db/x",
        "sqlite://",
        "a b://s3cret",
        "sqlite://x.db",
        "postgresql://u:a@s3cret@127.0.0.1:1/x",
    ],
)
def test_a_url_that_cannot_be_used_is_refused_without_its_password(url):
    with pytest.raises(StorageError, match="sqlite:///PATH") as caught:
        Database(url)
    assert "s3cret" not in str(caught.value)


def test_the_ledger_keeps_a_keys_last_version_and_forgets_only_what_expired(database, stream):
    entries = {"caf\udce9": LedgerEntry(-(2**63), 2, 3, True), "id": LedgerEntry(1, 2, 3, True, 50)}
    with database.writing() as connection:
        ledger.record(connection, stream, dict.fromkeys(entries, LedgerEntry(0, 0, 0, False)))
        ledger.record(connection, stream, entries)
        assert ledger.forget(connection, now=49, most=10) == 0
        assert ledger.look_up(connection, stream, list(entries)) == entries
        assert ledger.forget(connection, now=51, most=10) == 1
        assert list(ledger.look_up(connection, stream, list(entries))) == ["caf\udce9"]


def test_the_spool_takes_an_image_once_and_never_reuses_a_place(database, stream):
    first, second = Spooled("a", 1.0, b"\0\1"), Spooled("b", 2.0, b"\2")
    with database.writing() as connection:
        assert spool.add(connection, stream, {"a": first}) == [first]
        assert spool.add(connection, stream, {"a": first}) == []
        assert spool.totals(connection, stream, 0) == (1, 2)
        (row,) = spool.following(connection, stream, 0, 10, 100)
        spool.remove(connection, [row])
        spool.add(connection, stream, {"b": second, "c": first})
        assert list(spool.following(connection, stream, row, 10, 1).values()) == [second]


def test_alert_states_and_notifications_come_back(database, stream):
    states = {"no_data": AlertState(True, 5.0, 2, "é", True)}
    with database.writing() as connection:
        alerting.save_states(connection, stream, states)
        alerting.enqueue(connection, stream, "log", {"text": "é"})
        assert alerting.load_states(connection, stream) == states
        pending = alerting.oldest_pending(connection, [stream.id], "log")
        assert pending.payload == {"text": "é", "severity": "critical"}


def test_a_history_has_one_writer_at_a_time(db, database, stream):
    with Database(db) as other:
        with database.claim(stream), pytest.raises(StorageError, match="another monitor process"):
            other.claim(stream).__enter__()
        with other.claim(stream):
            pass


CLAIM_THE_FREE_ONES = """
import sys
from contextlib import suppress
from storage import history
from storage.database import Database, StorageError

with Database(sys.argv[1]) as database, database.reading() as connection:
    for stream in history.list_streams(connection):
        with suppress(StorageError), database.claim(stream):
            print(stream.stream)
"""


def test_a_thousand_claims_take_few_handles_and_are_released_one_by_one(db, database):
    with database.writing() as connection:
        streams = [history.ensure_stream(connection, "m", f"s{n}") for n in range(1000)]
    before = psutil.Process().num_fds()
    with ExitStack() as claims:
        for stream in streams[2:]:
            claims.enter_context(database.claim(stream))
        with database.claim(streams[0]), database.claim(streams[1]):
            assert psutil.Process().num_fds() <= before + 1
        # Neither a refusal nor another database object's closing may free a claim.
        with Database(db) as other:
            for claimant in (database, other):
                with pytest.raises(StorageError, match="another monitor process"):
                    claimant.claim(streams[2]).__enter__()
        command = [sys.executable, "-c", CLAIM_THE_FREE_ONES, db]
        assert sorted(subprocess.check_output(command, text=True).split()) == ["s0", "s1"]


def test_a_claim_of_version_0_1_0_is_respected(tmp_path):
    with Database(str(tmp_path / "a.db")) as database:
        with database.writing() as connection:
            stream = history.ensure_stream(connection, "m", "s")
        name = sha256(b"('m', 's', '')").hexdigest()[:16]
        with FileLock(tmp_path / "a.db-locks" / name), pytest.raises(StorageError, match="another"):
            database.claim(stream).__enter__()
        with database.claim(stream):
            pass


def test_the_first_schema_is_upgraded_with_its_rows(db):
    engine = create_engine(db.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(settings, "0001")
        connection.execute(text("INSERT INTO streams VALUES (1, 'm', 's', '', 2, 900, 1)"))
    engine.dispose()
    with Database(db) as database, database.reading() as connection:
        (stream,) = history.list_streams(connection)
    assert (stream.windows, stream.scored, stream.lost) == (2, 900, 0)


def test_a_server_that_is_away_is_named_without_its_password():
    with pytest.raises(StorageError, match="refused") as caught:
        Database(f"postgresql://u:s3cret@127.0.0.1:{free_port()}/x?password=s3cret")
    assert "s3cret" not in str(caught.value)


def test_removing_spooled_images_spares_those_between(database):
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "s")
        spool.add(connection, stream, {str(n): Spooled(str(n), 0.0, b"x") for n in range(120)})
        rows = list(spool.following(connection, stream, 0, 120, 1000))
        spool.remove(connection, rows[60:] + rows[:3] + rows[4:58])
        left = spool.following(connection, stream, 0, 120, 1000)
    assert [each.key for each in left.values()] == ["3", "58", "59"]
