"""Runs a backfill. Each window is committed whole, so an interrupted run can resume."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

from monitor.backfill.catalogue import Catalogue, open_catalogue
from monitor.backfill.dating import Dating
from monitor.common.errors import MonitorError
from monitor.common.in_order import in_chunks
from monitor.common.progress import progress_bar
from monitor.config.settings import StreamSettings, check_name
from monitor.imaging.loading import REMOTE_READERS
from monitor.sources.item import Item, printable
from monitor.sources.sampling import is_drawn
from monitor.windows.ledger import Ledger, entries_of, store_window
from monitor.windows.likely_wrong import likely_wrong
from monitor.windows.scorer import Scorer
from monitor.windows.stream_memory import StreamMemory
from monitor.windows.windower import split_into_windows
from storage import bundles, history
from storage.database import Database
from storage.records import Stream

CHUNK = 2000


@dataclass
class Added:
    """What a backfill added to one stream's history."""

    stream: Stream
    windows: int = 0
    scored: int = 0
    unreadable: int = 0
    queued: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    """How many images were not scored, by reason."""


@dataclass(frozen=True)
class Backfill:
    """One backfill: it lists, dates and sorts the images, and scores and stores their windows."""

    database: Database
    scorer: Scorer
    model: str
    stream: str
    settings: StreamSettings
    dating: Dating
    thumbnails: int = 0

    def run(self, images: Iterable[tuple[str, Item]]) -> list[Added]:
        """Takes images with their subfolders. A bad time stops it before anything is scored."""
        with open_catalogue() as catalogue, ExitStack() as claims:
            catalogue.add(self._with_streams(images))
            runs = []
            for name in catalogue.streams():
                with self.database.writing() as connection:
                    bundles.save(connection, self.scorer.facts)
                    bundle = self.scorer.bundle.id
                    stream = history.ensure_stream(connection, self.model, name, bundle)
                claims.enter_context(self.database.claim(stream))
                runs.append(Added(stream))
                self._queue(catalogue, runs[-1])
            with progress_bar("Backfilling", sum(added.queued for added in runs), "image") as bar:
                for added in runs:
                    for images_done in self._score(catalogue, added):
                        bar.update(images_done)
        return runs

    def _with_streams(self, images: Iterable[tuple[str, Item]]) -> Iterator[tuple[str, Item]]:
        names: dict[str, str] = {}
        with progress_bar("Listing", 0, "image", delay=2) as bar:
            for subfolder, item in images:
                subfolder = subfolder if self.settings.subfolders else ""
                if subfolder not in names:
                    names[subfolder] = self._stream_of(subfolder, len(names))
                bar.update()
                yield names[subfolder], item

    def _stream_of(self, subfolder: str, earlier: int) -> str:
        if earlier >= (most := self.settings.max_streams):
            raise MonitorError(f"there are over {most} subfolders; raise max_streams")
        try:
            return check_name(printable(subfolder)) if subfolder else self.stream
        except ValueError as error:
            raise MonitorError(f"a subfolder cannot name a stream: {error}") from error

    def _queue(self, catalogue: Catalogue, added: Added) -> None:
        name, ledger = added.stream.stream, Ledger(self.database, added.stream)
        with progress_bar("Sorting", 0, "image", delay=2) as bar:
            for listed in in_chunks(catalogue.listed(name), CHUNK):
                drawn = [item for item in listed if is_drawn(item.key, self.settings.sample)]
                new = ledger.new(drawn)
                dated = self._dated(new)
                catalogue.enqueue(name, dated)
                added.queued += len(dated)
                added.left_out += Counter(
                    {
                        "skipped by sampling": len(listed) - len(drawn),
                        "done before": len(drawn) - len(new),
                        "outside the time range": len(new) - len(dated),
                    }
                )
                bar.update(len(listed))

    def _dated(self, items: list[Item]) -> list[Item]:
        with ThreadPoolExecutor(REMOTE_READERS if any(i.remote for i in items) else 1) as pool:
            times = list(
                (pool.map if self.dating.reads_images else map)(self.dating.time_of, items)
            )
        inside = []
        for item, made_at in zip(items, times, strict=True):
            if made_at is not None:
                item.made_at = made_at
                inside.append(item)
        return inside

    def _score(self, catalogue: Catalogue, added: Added) -> Iterator[int]:
        windows = self.settings.window
        items = catalogue.queued(added.stream.stream, by_folder=windows.by == "folder")
        with self.database.reading() as connection:
            memory: StreamMemory | None = self.scorer.resume(connection, added.stream)
        for window in (
            split_into_windows(self.scorer.measure(items), windows) if added.queued else ()
        ):
            scored = self.scorer.score(window, memory)
            memory = scored.memory
            thumbnails = likely_wrong(window, scored, self.thumbnails)
            entries = entries_of(window.readings)
            with self.database.writing() as connection:
                added.stream = store_window(connection, added.stream, entries, scored, thumbnails)
            added.windows += 1
            added.scored += scored.result.images
            added.unreadable += scored.result.unreadable
            yield len(window)
