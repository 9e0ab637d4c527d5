"""A commit that succeeds in the database, and whose answer never reaches the daemon."""

from contextlib import contextmanager

import pytest

from monitor.config.settings import StreamSettings
from storage.database import StorageError
from storage.records import Spooled
from tests.driver import Driver


def test_a_commit_whose_answer_was_lost_is_not_repeated(database, scorer, sample, monkeypatch):
    stream = Driver(database, scorer, StreamSettings(http=True, window={"size": 1}))
    writing = database.writing

    @contextmanager
    def commit_then_fail():
        with writing() as connection:
            yield connection
        monkeypatch.undo()
        raise StorageError("the connection broke")

    stream.pipeline.step()
    stream.source.accept([Spooled("a", 1.0, sample.paths[0].read_bytes())])
    monkeypatch.setattr(database, "writing", commit_then_fail)
    with pytest.raises(StorageError):
        stream.pipeline.step()
    stream.expect("a")
