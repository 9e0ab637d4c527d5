"""The daemon's streams: those in the settings, and those that appear as subfolders."""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial

from alerts.transitions import NOT_WATCHED
from monitor.common.errors import Unavailable, some
from monitor.config.settings import SOURCE_KEYS, Settings, StreamSettings, check_name
from monitor.daemon.claims import Claims, Names
from monitor.daemon.pipeline import Pipeline, Shared
from monitor.daemon.upkeep import Maintained, Upkeep
from monitor.sources.item import printable
from monitor.sources.live.base import Source, StreamContext
from monitor.sources.live.http import HttpSource
from monitor.sources.live.kinds import kind_of
from monitor.sources.live.subfolders import Subfolders
from monitor.windows.scorer import Scorer
from storage import history
from storage.database import ClaimRefused, StorageError

log = logging.getLogger(__name__)

CLOSE_SECONDS = 5
"""How long a source gets to close, before it is given up on."""
RECLAIM_SECONDS = 10
TAKEN = "another process has it"
OF_THE_SOURCE = {*SOURCE_KEYS, "subfolders", "scan_every", "write_grace"}
"""The settings that a running source cannot follow."""


@dataclass
class _Feed:
    """One stream of the settings. With `subfolders`, it runs as many."""

    settings: StreamSettings
    source: Maintained
    pipelines: dict[str, Pipeline] = field(default_factory=dict)
    """By subfolder."""
    known: set[str] = field(default_factory=set)
    refused: dict[str, str] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)
    """Subfolders whose streams are to end."""
    closed: Future[None] | None = None
    give_up_at: float = 0

    @property
    def found(self) -> frozenset[str]:
        return self.source.found if isinstance(self.source, Subfolders) else frozenset()

    @property
    def undiscovered(self) -> bool:
        return bool(self.found.difference(self.pipelines, self.refused))

    @property
    def is_unlisted(self) -> bool:
        """Whether its subfolders are unknown. An empty folder may be a mount that is missing."""
        return self.settings.subfolders and bool(self.source.problem or not self.found)


class Streams:
    """The running streams. `change_to` says which are wanted, and `reconcile` brings that about."""

    def __init__(self, shared: Shared, claims: Claims, upkeep: Upkeep) -> None:
        self._shared, self._claims, self._upkeep = shared, claims, upkeep
        self._wanted: dict[Names, StreamSettings] = {}
        self._scorers: Mapping[str, Scorer] = {}
        self._feeds: dict[Names, _Feed] = {}
        self._families: dict[Names, _Feed] = {}
        """The feeds that have subfolders."""
        self._running: dict[Names, Pipeline] = {}
        self._settled = False
        self._absent: set[Names] = set()
        """Streams that this daemon once ran, and that may have left its settings."""
        self._ended: dict[Names, Maintained] = {}
        """The closed sources of plain streams, until those run again or are retired."""
        self._taken: dict[Names, tuple[str, float]] = {}
        """Streams that another process has claimed: the refusal, and when to try again."""
        self.retired: set[int] = set()
        self.ids: list[int] = []
        """The streams whose notifications we deliver, retired ones included."""

    @property
    def pipelines(self) -> list[Pipeline]:
        return list(self._running.values())

    @property
    def posted_to(self) -> dict[Names, HttpSource]:
        """One that is being replaced stays listed, so that its senders are told to try again."""
        sources = self._ended | {each.names: each.source for each in self.pipelines}
        return {names: each for names, each in sources.items() if isinstance(each, HttpSource)}

    @property
    def unwatched(self) -> int:
        return sum(len(feed.refused) for feed in self._families.values())

    @property
    def problems(self) -> list[str]:
        found = [feed.source.problem for feed in self._families.values()]
        for feed in self._families.values():
            if refused := [f"{name!r} ({why})" for name, why in feed.refused.items()]:
                found.append(f"not watched in {feed.settings.watch}: {some(refused, 3)}")
        return [*filter(None, found), *(refusal for refusal, _ in list(self._taken.values()))]

    def change_to(self, settings: Settings, scorers: Mapping[str, Scorer]) -> None:
        self._scorers, self._settled = scorers, False
        self._taken.clear()
        self._wanted = {
            (model, name): stream
            for model, options in settings.models.items()
            for name, stream in options.streams.items()
        }
        for names, feed in self._feeds.items():
            new = self._wanted.get(names)
            if not new or any(getattr(new, x) != getattr(feed.settings, x) for x in OF_THE_SOURCE):
                self._end(feed)
            elif not feed.closed:
                feed.settings, feed.refused = new, {}
                for folder, pipeline in feed.pipelines.items():
                    pipeline.change_to(scorers[names[0]], new)
                    if new.subfolders and self._must_go(feed, folder):
                        feed.gone.add(folder)

    def reconcile(self) -> bool:
        """Returns whether a stream has come or gone. After an error, it goes on where it was."""
        before = len(self.ids), len(self.retired)
        if not self._settled:
            if not self._remove_ended():
                return False
            self._absent, self._settled = self._claims.kept(), True
        if due := [names for names, (_, at) in self._taken.items() if time.monotonic() > at]:
            self._retry(due)
        if len(self._feeds) < len(self._wanted):
            for names, settings in self._wanted.items():
                if names not in self._feeds and names not in self._taken:
                    self._open(names, settings)
        unlisted = {model for (model, _), feed in self._families.items() if feed.is_unlisted}
        for names, feed in self._families.items():
            if feed.undiscovered or not feed.found.issuperset(feed.refused):
                self._discover(names, feed)
        for names in [x for x in self._absent if x in self._ended or x[0] not in unlisted]:
            if names not in self._running and names not in self._taken:
                self._retire(names)
            self._absent.remove(names)
            self._ended = {key: each for key, each in self._ended.items() if key != names}
        return before != (len(self.ids), len(self.retired))

    def forget_retired(self) -> None:
        """Call once their last messages are delivered: another daemon may run them next."""
        while self.retired:
            self.ids.remove(self.retired.pop())

    def turns(self, interrupted: Callable[[], bool]) -> list[Callable[[], bool]]:
        """Returns a turn for each stream that is due. A turn returns whether it found work."""
        now = time.monotonic()

        def others_wait(working: Pipeline) -> bool:
            others = (each for each in self._running.values() if each is not working)
            return (
                interrupted()
                or not self._settled
                or any(each.intake.waiting for each in others)
                or any(feed.undiscovered for feed in self._families.values())
            )

        due = (each for each in self._running.values() if each.is_due(now))
        return [partial(each.step, partial(others_wait, each)) for each in due]

    def close(self) -> None:
        for feed in self._feeds.values():
            self._end(feed)
        wait([feed.closed for feed in self._feeds.values() if feed.closed], CLOSE_SECONDS)
        deadline = time.monotonic() + CLOSE_SECONDS
        try:
            for pipeline in self.pipelines:
                pipeline.finish(deadline - time.monotonic())
        except (StorageError, Unavailable) as error:
            log.error("%s", error)

    def _must_go(self, feed: _Feed, folder: str) -> bool:
        """Whether a subfolder was removed, or a stream of the settings now has its name."""
        named = self._wanted.get(feed.pipelines[folder].names)
        removed = not feed.is_unlisted and folder not in feed.found
        return removed or bool(named and not named.subfolders)

    def _end(self, feed: _Feed) -> None:
        if not feed.closed:
            feed.closed = self._upkeep.remove(feed.source)
            feed.give_up_at = time.monotonic() + CLOSE_SECONDS

    def _remove_ended(self) -> bool:
        """Returns False while a source is still closing."""
        ending = [(feed.closed, feed.give_up_at) for feed in self._feeds.values() if feed.closed]
        if any(not closed.done() and time.monotonic() < until for closed, until in ending):
            return False
        for names, feed in list(self._feeds.items()):
            for folder in list(feed.pipelines if feed.closed else feed.gone):
                feed.pipelines[folder].finish(patience=0)
                del self._running[feed.pipelines.pop(folder).names]
                feed.gone.discard(folder)
                if isinstance(feed.source, Subfolders):
                    feed.source.drop(folder)
            if feed.closed:
                del self._feeds[names]
                self._ended |= {} if feed.settings.subfolders else {names: feed.source}
                self._families = {key: x for key, x in self._families.items() if x is not feed}
        return True

    def _open(self, names: Names, settings: StreamSettings) -> None:
        if settings.subfolders and settings.watch:
            with self._shared.database.reading() as connection:
                stored = history.list_streams(connection)
            known = {x.stream for x in stored if x.model == names[0] and x.origin == "live"}
            subfolders = Subfolders(settings.watch, settings.scan_every, known)
            feed = _Feed(settings, subfolders, known=known)
            self._families = self._families | {names: feed}
        elif pipeline := self._add(names, settings, kind_of("/".join(names), settings).open):
            feed = _Feed(settings, pipeline.source, {"": pipeline})
        else:
            return
        self._feeds[names] = feed
        self._upkeep.add(feed.source)

    def _discover(self, parent: Names, feed: _Feed) -> None:
        """Opens a stream for each new subfolder. Those with a history come first."""
        assert isinstance(feed.source, Subfolders)
        refused = {}
        new = feed.found.difference(feed.pipelines)
        for folder in sorted(new, key=lambda each: (each not in feed.known, each)):
            names = (parent[0], printable(folder) or parent[1])
            if why := feed.refused.get(folder) or self._objection(feed, names):
                if folder not in feed.refused:
                    log.error("%r in %s is not watched: %s", names[1], feed.source.root, why)
                refused[folder] = why
            else:
                source = partial(feed.source.source_for, folder)
                if pipeline := self._add(names, feed.settings, source):
                    feed.pipelines[folder] = pipeline
                else:
                    refused[folder] = TAKEN
        feed.refused = refused

    def _objection(self, feed: _Feed, names: Names) -> str | None:
        if len(feed.pipelines) >= feed.settings.max_streams:
            return f"max_streams is {feed.settings.max_streams}"
        if names in self._running:
            return "another stream has that name"
        try:
            check_name(names[1])
        except ValueError as error:
            return str(error)
        return None

    def _add(
        self, names: Names, settings: StreamSettings, open_source: Callable[[StreamContext], Source]
    ) -> Pipeline | None:
        try:
            stream = self._claims.hold(names)
        except ClaimRefused as refusal:
            log.error("%s", refusal)
            self._taken[names] = (str(refusal), time.monotonic() + RECLAIM_SECONDS)
            return None
        pipeline = Pipeline(self._shared, stream, self._scorers[names[0]], settings, open_source)
        log.info("%s", pipeline)
        self._deliver_for(stream.id)
        self.retired.discard(stream.id)
        self._running[names] = pipeline
        return pipeline

    def _retry(self, due: list[Names]) -> None:
        for names in due:
            del self._taken[names]
        for feed in self._families.values():
            feed.refused = {name: why for name, why in feed.refused.items() if why != TAKEN}

    def _retire(self, names: Names) -> None:
        try:
            stream = self._claims.hold(names)
        except ClaimRefused:
            return
        with self._shared.database.writing() as connection:
            self._deliver_for(stream.id)
            self._shared.outbox.withdraw(connection, stream, NOT_WATCHED)
        self.retired.add(stream.id)
        self._claims.release(names)

    def _deliver_for(self, stream_id: int) -> None:
        if stream_id not in self.ids:
            self.ids.append(stream_id)
