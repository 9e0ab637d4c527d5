"""What only a database server can do: go away, and come back."""

import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest
from sqlalchemy import text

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


CLAIM_AND_WAIT = """
import sys
from storage import history
from storage.database import Database

with Database(sys.argv[1]) as database:
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "s")
    with database.claim(stream):
        print("claimed", flush=True)
        input()
"""


@pytest.fixture
def relay(postgres, postgres_db):
    """A URL through a relay that never tells the server of a client's end, and a way to cut it."""
    clients, sockets = [], ExitStack()
    listener = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))

    def forward(source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                clients.append(client := sockets.enter_context(listener.accept()[0]))
                server = sockets.enter_context(
                    socket.create_connection(("127.0.0.1", postgres.port))
                )
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=forward, args=ends, daemon=True).start()

    def cut():
        while clients:
            with suppress(OSError):
                clients.pop().shutdown(socket.SHUT_RDWR)

    threading.Thread(target=accept, daemon=True).start()
    with sockets:
        yield postgres_db.replace(f":{postgres.port}/", f":{listener.getsockname()[1]}/"), cut


def the_stream(database, name="s"):
    with database.writing() as connection:
        return history.ensure_stream(connection, "m", name)


def expect_taken(url):
    with Database(url) as other, pytest.raises(StorageError, match="another monitor process"):
        other.claim(the_stream(other)).__enter__()


@contextmanager
def claimant(url):
    command = [sys.executable, "-c", CLAIM_AND_WAIT, url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"claimed\n"
            yield process
        finally:
            process.kill()


def test_the_server_is_told_to_probe_our_sessions(postgres_db):
    with Database(postgres_db) as database:
        for transaction in (database.reading, database.writing):
            with transaction() as connection:
                assert connection.scalar(text("SHOW tcp_keepalives_idle")) == "15"


def test_a_process_takes_over_its_own_session_that_was_cut_off_in_a_write(relay, postgres_db):
    url, cut = relay

    def write(interruption):
        with database.writing() as connection:
            lost = history.add_to_totals(connection, stream, lost=1).lost
            interruption()
        return lost

    with Database(url) as database, database.claim(stream := the_stream(database)):
        with database.claim(released := the_stream(database, "t")), pytest.raises(StorageError):
            write(cut)
        assert write(lambda: None) == 1
        expect_taken(postgres_db)
        with Database(postgres_db) as other, other.claim(released):
            pass


def test_a_restart_takes_over_from_a_dead_process_but_not_from_a_paused_one(relay, postgres_db):
    with claimant(relay[0]) as process:
        process.send_signal(signal.SIGSTOP)
        expect_taken(postgres_db)
    with Database(postgres_db) as database, database.claim(the_stream(database)):
        pass


def test_a_process_id_of_another_machine_proves_nothing(postgres_db):
    with subprocess.Popen(["true"]) as ended:
        pass
    with Database(postgres_db) as remote, remote.claim(the_stream(remote)):
        with remote.writing() as connection:
            connection.execute(text(f"SET application_name = 'monitor {'0' * 16}:{ended.pid}:0'"))
        expect_taken(postgres_db)
