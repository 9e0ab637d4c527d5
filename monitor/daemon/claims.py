"""The daemon's claims on its streams' histories."""

import threading
from contextlib import ExitStack

from storage import history, keepers
from storage.database import Database
from storage.records import Stream

Names = tuple[str, str]
"""A model's name, and that of one of its streams."""


class Claims:
    """Holds claims in one database, from any thread, and records this daemon as their keeper."""

    def __init__(self, database: Database, daemon: str) -> None:
        self.database, self._daemon = database, daemon
        self._held: dict[Names, ExitStack] = {}
        self._lock = threading.Lock()

    def __contains__(self, names: Names) -> bool:
        return names in self._held

    def hold(self, names: Names) -> Stream:
        """Returns the stream's present totals. Raises `ClaimRefused` if another process has it."""
        with self._lock, ExitStack() as claim:
            with self.database.writing() as connection:
                stream = history.ensure_stream(connection, *names)
            if names not in self._held:
                claim.enter_context(self.database.claim(stream))
                with self.database.writing() as connection:
                    keepers.record(connection, stream, self._daemon)
                    stream = history.ensure_stream(connection, *names)
                self._held[names] = claim.pop_all()
            return stream

    def release(self, names: Names) -> None:
        if claim := self._held.pop(names, None):
            claim.close()

    def kept(self) -> set[Names]:
        """Returns the streams that this daemon was the last to run, in any of its runs."""
        with self.database.reading() as connection:
            return {(each.model, each.stream) for each in keepers.kept_by(connection, self._daemon)}

    def close(self) -> None:
        for names in list(self._held):
            self.release(names)
        self.database.close()
