"""Many images through one daemon. SOAK_IMAGES=1000000 makes it a long run."""

import os
import shutil
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil
from redis import Redis
from sqlalchemy import func, select, text

from storage import tables
from tests.helpers import digit_images, encoded, give_a_new_id, stored, wait_for
from tests.servers import starters

IMAGES = int(os.environ.get("SOAK_IMAGES", 6000))
WARM_IMAGES, RELOAD_EVERY = 500_000, 5
SWAP_MEGABYTES = 1.5
"""What compiling one more bundle leaves behind for good, in PyTorch's tracer or OpenVINO."""
SIZE = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
STREAMS = ("folder", "http", "redis")
WINDOW, ROUND = (500, 1000) if IMAGES >= 50_000 else (50, 100)
"""A round is for each stream."""


class Usage(NamedTuple):
    """Of the daemon and its children together."""

    megabytes: float
    handles: int
    threads: int
    processes: int

    def __str__(self):
        return "{:.0f} MB, {:g} handles, {:g} threads, {:g} processes".format(*self)


def usage_of(daemon):
    parent = psutil.Process(daemon.process.pid)
    usages = []
    for each in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            usages.append((each.memory_info().rss / 1e6, each.num_fds(), each.num_threads(), 1))
    return Usage(*map(sum, zip(*usages, strict=True)))


def typical(usages):
    return Usage(*map(median, zip(*usages, strict=True)))


def test_nothing_grows_but_the_window_results_and_the_ledger(
    start_daemon, configure, bundle, database, incoming, receiver, tmp_path
):
    # Every other pair of rounds is degraded, so that alerts fire and resolve all along.
    kinds = [[encoded(each) for each in digit_images(ROUND, severity)] for severity in (0, 1)]
    rounds, usages = -(-IMAGES // (ROUND * len(STREAMS))), []

    def rows(table):
        return stored(database, select(func.count()).select_from(table))[0][0]

    with starters.redis(tmp_path) as server, Redis("127.0.0.1", server.port) as redis:
        configure(
            f"window.size = {WINDOW}",
            'streams.folder.watch = "incoming"',
            "streams.http.http = true",
            f'streams.redis.redis = {{ url = "redis://127.0.0.1:{server.port}", key = "frames" }}',
        )
        brief = {f"MONITOR_RETENTION__{kind}": "2s" for kind in ("IMAGES", "THUMBNAILS")}
        bundle = shutil.copytree(bundle, tmp_path / "bundle")
        brief["MONITOR_MODELS__M__BUNDLE"] = str(bundle)
        daemon = start_daemon("--webhook", receiver.url, environment=brief)
        for number in range(rounds):
            files = [(f"{at}.png", each) for at, each in enumerate(kinds[number // 2 % 2])]
            (folder := incoming / str(number)).mkdir()
            with redis.pipeline(transaction=False) as commands:
                for name, picture in files:
                    (folder / name).write_bytes(picture)
                    commands.xadd("frames", {"image": picture}, maxlen=3 * ROUND)
                commands.execute()
            parts = [("image", each) for each in files]
            daemon.post(f"/api/v1/streams/http/images?id={number}", files=parts).raise_for_status()
            for stream in STREAMS:
                daemon.wait_for_scored((number + 1) * ROUND, stream=stream)
            shutil.rmtree(folder)
            usages.append(usage_of(daemon))
            if number % RELOAD_EVERY == 0:
                give_a_new_id(bundle)
                daemon.reload()
        wait_for(lambda: not any(map(rows, (tables.images, tables.thumbnails, tables.spool))))
        assert daemon.stop() == 0

    images = rounds * ROUND * len(STREAMS)
    fifths = [typical(usages[rounds * at // 5 : rounds * (at + 1) // 5]) for at in range(5)]
    _, second, *_, last = fifths
    ((size,),) = stored(database, text(SIZE))
    print(f"\n{images:,} images, {rows(tables.windows):,} windows, {len(receiver.messages)} alerts")
    print(f"{daemon.log.count('Reloaded')} reloads, each with another bundle")
    for number, usage in enumerate(fifths, 1):
        print(f"Median of fifth {number}: {usage}")
    print(f"Database: {size / 1e6:.1f} MB, {size / images:.0f} bytes an image")

    assert (rows(tables.ledger), rows(tables.windows)) == (images, images // WINDOW)
    assert "Traceback" not in daemon.log
    assert "scoring on cpu (OpenVINO" in daemon.log
    # The pools of connections and threads fill as chance has it. A leak of one a window is more.
    assert last.handles <= second.handles + 24
    assert last.threads <= second.threads + 8
    assert last.processes <= second.processes + 2
    # PyTorch keeps kernels for each size of batch that it has seen, up to a limit.
    if IMAGES >= WARM_IMAGES:
        swaps_between = 3 / 5 * rounds / RELOAD_EVERY
        assert last.megabytes <= 1.05 * second.megabytes + SWAP_MEGABYTES * swaps_between
