"""Measures a daemon's restart and idle load over a huge folder that it has already scored."""

import os
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from benchmarks.interfaces.bench import Bench, Figure
from benchmarks.interfaces.processes import Daemon, ready_daemon
from benchmarks.scale import numbered, write_copies
from monitor.common.in_order import in_chunks
from monitor.sources.files import file_item
from monitor.sources.item import fingerprint
from storage import history, ledger
from storage.database import Database
from storage.records import LedgerEntry

READY_SECONDS, TARGET_SHARE = 30, 0.02
WATCHED_SECONDS = 20
ORIGINALS = 200


def figures(bench: Bench) -> Iterator[Figure]:
    folder, files = bench.folder("idle"), f"{bench.sizes.files:,} files"
    _write_scored_files(bench, folder)
    started = time.perf_counter()
    with ready_daemon(folder, bench.bundle, "streams.s.watch = 'in'") as daemon:
        took = time.perf_counter() - started
        yield Figure(
            f"ready, {files}", f"{READY_SECONDS} s", f"{took:.1f} s", took <= READY_SECONDS
        )
        share, how = _share(daemon, whole_period=bench.sizes.whole_period)
    target = f"{TARGET_SHARE:.0%} of a core"
    yield Figure(f"idle, {files}", target, f"{share:.2%} ({how})", share < TARGET_SHARE)


def _share(daemon: Daemon, *, whole_period: bool) -> tuple[float, str]:
    """Returns the idle daemon's share of a core, and how that was measured.

    Scans of a huge folder are many minutes apart. Unless `whole_period` is set, the logged cost of
    the first scan is used in place of waiting for the next.
    """
    scan = daemon.logged(r"took (\S+) s of a core, so the next scan is in (\d+) s")
    cost, period = map(float, scan.groups()) if scan else (0, WATCHED_SECONDS)
    if whole_period or period <= 2 * WATCHED_SECONDS:
        # Watches a second longer than the period, so that the next scan falls inside it.
        return daemon.share_of_a_core(period + 1), f"over {period + 1:.0f} s"
    between = daemon.share_of_a_core(WATCHED_SECONDS)
    how = f"{between:.2%}, plus a scan of {cost:.1f} s every {period:.0f} s"
    return between + cost / period, how


def _write_scored_files(bench: Bench, folder: Path) -> None:
    """Hard links in one flat folder, and their entries in the ledger."""
    originals = write_copies(numbered(bench.source, ORIGINALS), folder / "originals")
    paths = [str(path) for path in originals.iterdir()]
    (folder / "in").mkdir()
    original_of = {
        f"{number}{os.path.splitext(path)[1]}": path
        for number, path in zip(range(bench.sizes.files), cycle(paths))
    }
    for name, path in original_of.items():
        os.link(path, f"{folder}/in/{name}")
    entries = {path: _entry(path) for path in paths}
    with Database(str(folder / "monitor.db")) as database, database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "s")
        for names in in_chunks(sorted(original_of, key=ledger.key_hash), 10_000):
            ledger.record(connection, stream, {name: entries[original_of[name]] for name in names})
    os.sync()


def _entry(path: str) -> LedgerEntry:
    item = file_item(path, path)
    return LedgerEntry(item.stamp, fingerprint(item.read()), item.size, readable=True)
