"""Measures a daemon with many streams: a window's delay, a scrape under load, and idle load."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.ceiling import timed
from benchmarks.interfaces.bench import Bench, Figure
from benchmarks.interfaces.history import long_history, stream_names
from benchmarks.interfaces.processes import Daemon, ready_daemon

DELAY_SECONDS = 2
ROUNDS, BUSY_STREAMS = 3, 4
WATCHED_SECONDS = 10


def figures(bench: Bench) -> Iterator[Figure]:
    names, folder = stream_names(bench), bench.folder("serving")
    for name in names:
        (folder / "in" / name).mkdir(parents=True)
    config = (
        f"window.size = {bench.window}\n"
        f"streams.site = {{ watch = 'in', subfolders = true, max_streams = {len(names)} }}"
    )
    with ready_daemon(folder, bench.bundle, config, f"db = '{long_history(bench)}'") as daemon:
        _delay(bench, daemon, folder / "in" / names[0], "warm")
        yield _delay_figure(bench, daemon, folder / "in" / names[0])
        yield _scrape_figure(bench, daemon, [folder / "in" / name for name in names[:BUSY_STREAMS]])
        share = daemon.share_of_a_core(WATCHED_SECONDS)
        yield Figure(f"idle, {len(names)} streams", "", f"{share:.2%} of a core", None)


def _delay(bench: Bench, daemon: Daemon, stream: Path, prefix: str) -> float:
    """Returns the seconds from writing a window's last file until /metrics counts it."""
    before = daemon.scored(stream.name)
    for path in bench.paths[: bench.window]:
        (stream / f"{prefix}-{path.name}").write_bytes(path.read_bytes())
    return daemon.wait_for_scored(stream.name, before + bench.window, time.perf_counter())


def _delay_figure(bench: Bench, daemon: Daemon, stream: Path) -> Figure:
    scoring = bench.estimate_seconds(bench.stage(bench.window))
    over = max(_delay(bench, daemon, stream, str(number)) for number in range(ROUNDS)) - scoring
    measured = f"{scoring:.2f} s {over:+.2f} s, the worst of {ROUNDS}"
    return Figure(
        "last file to metric", f"scoring + {DELAY_SECONDS} s", measured, over <= DELAY_SECONDS
    )


def _scrape_figure(bench: Bench, daemon: Daemon, streams: list[Path]) -> Figure:
    each = max(bench.count // len(streams) // bench.window, 1) * bench.window
    totals = {stream.name: daemon.scored(stream.name) + each for stream in streams}
    for stream, staged in [(stream, bench.stage(each)) for stream in streams]:
        staged.rename(stream / "backlog")
    # Gives the daemon time to find the files, so that every timed scrape is under load.
    time.sleep(0.5)
    seconds: list[float] = []
    while not seconds or any(daemon.scored(name) < total for name, total in totals.items()):
        for _ in range(5):
            time.sleep(0.05)
            seconds.append(timed(lambda: daemon.ask("/metrics")))
    median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
    return Figure(
        f"/metrics, {bench.sizes.streams} streams, while scoring",
        "",
        f"{median * 1000:.1f} ms (95th percentile {slow * 1000:.1f} ms)",
        None,
    )
