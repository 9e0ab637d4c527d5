"""The daemon's streams: those in the settings, and those that appear as subfolders."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from monitor.common.errors import some
from monitor.config.settings import Settings, StreamSettings, check_name
from monitor.daemon.pipeline import Pipeline, Shared
from monitor.sources.item import printable
from monitor.sources.live.base import Source, StreamContext
from monitor.sources.live.http import HttpSource
from monitor.sources.live.kinds import kind_of
from monitor.sources.live.subfolders import Subfolders
from monitor.windows.scorer import Scorer
from storage import history

log = logging.getLogger(__name__)


@dataclass
class _Family:
    """The streams of one folder's subfolders."""

    model: str
    name: str
    settings: StreamSettings
    subfolders: Subfolders
    known: set[str]
    opened: set[str] = field(default_factory=set)
    refused: dict[str, str] = field(default_factory=dict)

    @property
    def undiscovered(self) -> bool:
        return bool(self.subfolders.found - self.opened - self.refused.keys())


class Streams(ExitStack):
    """The running streams. It holds each one's claim in the database until it is closed."""

    def __init__(self, shared: Shared, scorers: Mapping[str, Scorer]) -> None:
        super().__init__()
        self._shared, self._database, self._scorers = shared, shared.database, scorers
        self.pipelines: list[Pipeline] = []
        self.ids: list[int] = []
        self.maintained: list[Source | Subfolders] = []
        self._families: list[_Family] = []

    def open(self, settings: Settings) -> None:
        with self._database.reading() as connection:
            stored = [each for each in history.list_streams(connection) if each.origin == "live"]
        for model, options in settings.models.items():
            for name, stream in options.streams.items():
                if stream.subfolders and stream.watch:
                    known = {each.stream for each in stored if each.model == model}
                    subfolders = Subfolders(stream.watch, stream.scan_every, known)
                    self._families.append(_Family(model, name, stream, subfolders, known))
                    self.maintained.append(subfolders)
                else:
                    self.maintained.append(self._add(model, name, stream).source)

    @property
    def posted_to(self) -> dict[tuple[str, str], HttpSource]:
        return {
            each.names: each.source
            for each in self.pipelines
            if isinstance(each.source, HttpSource)
        }

    @property
    def unwatched(self) -> int:
        return sum(len(family.refused) for family in self._families)

    @property
    def problems(self) -> list[str]:
        found = [family.subfolders.problem for family in self._families]
        for family in self._families:
            if refused := [f"{name!r} ({why})" for name, why in family.refused.items()]:
                found.append(f"not watched in {family.subfolders.root}: {some(refused, 3)}")
        return list(filter(None, found))

    def turns(self, interrupted: Callable[[], bool]) -> list[Callable[[], bool]]:
        """Returns a turn for each stream that is due. A turn returns whether it found work."""
        now = time.monotonic()

        def others_wait(working: Pipeline) -> bool:
            others = (each for each in self.pipelines if each is not working)
            return (
                interrupted()
                or any(each.intake.waiting for each in others)
                or any(family.undiscovered for family in self._families)
            )

        due = (each for each in self.pipelines if each.is_due(now))
        return [partial(each.step, partial(others_wait, each)) for each in due]

    def discover(self) -> None:
        """Open a stream for each new subfolder. Those with a history come first."""
        for family in self._families:
            found, refused = family.subfolders.found, {}
            for folder in sorted(found - family.opened, key=lambda f: (f not in family.known, f)):
                name = printable(folder) or family.name
                if why := family.refused.get(folder) or self._objection(family, name):
                    if folder not in family.refused:
                        log.error("%r in %s is not watched: %s", name, family.subfolders.root, why)
                    refused[folder] = why
                    continue
                source = partial(_subfolder_source, family.subfolders, folder)
                self._add(family.model, name, family.settings, source)
                family.opened.add(folder)
            family.refused = refused

    def _objection(self, family: _Family, name: str) -> str | None:
        if len(family.opened) >= family.settings.max_streams:
            return f"max_streams is {family.settings.max_streams}"
        if any(each.names == (family.model, name) for each in self.pipelines):
            return "another stream has that name"
        try:
            check_name(name)
        except ValueError as error:
            return str(error)
        return None

    def _add(
        self,
        model: str,
        name: str,
        settings: StreamSettings,
        open_source: Callable[[StreamContext], Source] | None = None,
    ) -> Pipeline:
        database = self._database
        with database.writing() as connection:
            stream = history.ensure_stream(connection, model, name)
        with ExitStack() as claim:
            claim.enter_context(database.claim(stream))
            open_source = open_source or kind_of(f"{model}/{name}", settings).open
            scorer = self._scorers[model]
            pipeline = Pipeline(self._shared, stream, scorer, settings, open_source)
            self.push(claim.pop_all())
        log.info("%s", pipeline)
        self.ids.append(stream.id)
        self.pipelines.append(pipeline)
        return pipeline


def _subfolder_source(subfolders: Subfolders, folder: str, context: StreamContext) -> Source:
    return subfolders.source_for(folder, context)
